//! A table, which is written both as text and as HTML.

use html_escape::encode_safe as escape;

pub(super) struct Table {
    pub title: String,
    pub note: &'static str,
    pub columns: Vec<&'static str>,
    pub rows: Vec<Vec<Cell>>,
}

#[derive(Clone, Default)]
pub(super) struct Cell {
    text: String,
    /// Numbers are aligned to the right.
    is_number: bool,
    /// Whether it is good or bad. The text says so too; the page also colours it.
    is_good: Option<bool>,
}

impl Cell {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn number(text: impl Into<String>) -> Self {
        Self { is_number: true, ..Self::text(text) }
    }

    /// To three significant digits or more; a dash if there is none.
    pub fn figure(value: Option<f64>) -> Self {
        Self::number(value.map_or("-".into(), figure))
    }

    /// Good from 1 up.
    pub fn ratio(ratio: f64) -> Self {
        // Rounded down, so that a loss never reads as 1.00.
        Self::number(format!("{:.2}", (100.0 * ratio + 1e-9).floor() / 100.0)).judged(ratio >= 1.0)
    }

    pub fn judged(self, is_good: bool) -> Self {
        Self { is_good: Some(is_good), ..self }
    }
}

pub(super) fn figure(value: f64) -> String {
    format!("{value:.*}", [100.0, 10.0, 1.0].iter().filter(|&&bound| value < bound).count())
}

impl Table {
    fn is_numeric(&self, column: usize) -> bool {
        self.rows.iter().any(|row| row[column].is_number)
    }

    pub fn text(&self) -> String {
        let rows = self.rows.iter().map(|row| row.iter().map(|cell| cell.text.lines().next().unwrap_or("")).collect());
        let lines: Vec<Vec<&str>> = [self.columns.clone()].into_iter().chain(rows).collect();
        let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
        let formats: Vec<_> = (0..self.columns.len()).map(|column| (width(column), self.is_numeric(column))).collect();
        let mut text = format!("\n{}\n", [&*self.title, self.note].join("\n").trim_end());
        for line in &lines {
            let cells = line.iter().zip(&formats).map(|(cell, &(width, is_numeric))| {
                if is_numeric { format!("  {cell:>width$}") } else { format!("  {cell:width$}") }
            });
            text += cells.collect::<String>().trim_end();
            text += "\n";
        }
        text
    }

    pub fn html(&self) -> String {
        let side = |column| if self.is_numeric(column) { "number" } else { "words" };
        let heads = self.columns.iter().enumerate();
        let heads: String = heads.map(|(at, name)| format!("<th class='{}'>{}</th>", side(at), escape(name))).collect();
        let cell = |(at, cell): (usize, &Cell)| {
            let colour = cell.is_good.map_or("", |is_good| if is_good { " good" } else { " bad" });
            format!("<td class='{}{colour}'>{}</td>", side(at), escape(&cell.text))
        };
        let row = |row: &Vec<Cell>| format!("<tr>{}</tr>\n", row.iter().enumerate().map(cell).collect::<String>());
        let (title, note, rows) =
            (escape(&self.title), escape(self.note), self.rows.iter().map(row).collect::<String>());
        format!(
            "<h2>{title}</h2>\n<p>{note}</p>\n<div class='wide'><table>\n<thead><tr>{heads}</tr></thead>\n\
             <tbody>\n{rows}</tbody></table></div>\n"
        )
    }
}
