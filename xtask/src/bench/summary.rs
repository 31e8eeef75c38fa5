//! The table of every aim.

use biplane_report::{Aim, Status};

/// In Markdown, with its columns lined up, and then the counts.
pub fn of(aims: &[Aim]) -> String {
    let cells = |aim: &Aim| [&aim.work, &aim.ours, &aim.peer, &aim.wanted, &aim.status.to_string()].map(String::clone);
    let heading = ["Work", "Biplane", "Peer", "Aim", ""].map(String::from);
    let mut rows: Vec<_> = [heading].into_iter().chain(aims.iter().map(cells)).collect();
    let widths = [0, 1, 2, 3, 4].map(|column| rows.iter().map(|row| row[column].chars().count()).fold(1, usize::max));
    rows.insert(1, widths.map(|width| "-".repeat(width)));
    let line = |row: &[String; 5]| {
        row.iter().zip(widths).map(|(cell, width)| format!("| {cell:width$} ")).collect::<String>() + "|\n"
    };
    let count = |status| format!("{status}: {}", aims.iter().filter(|aim| aim.status == status).count());
    let counts = [Status::Met, Status::Missed, Status::NotMeasured, Status::WaitsForCard].map(count);
    format!("{}\n{}\n", rows.iter().map(line).collect::<String>(), counts.join("; "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_aim_has_a_row_and_is_counted() {
        let table = of(&[Aim::at_most("a", 1.0, 2.0, "µs"), Aim::share("b", 3.0, ("nvcc", Some(2.0)), 1.0, "")]);
        let lines: Vec<_> = table.lines().collect();
        assert_eq!(lines[2], "| a    | 1 µs    |        | at most 2 µs | met    |");
        assert_eq!(lines[3], "| b    | 3       | nvcc 2 | no more      | MISSED |");
        assert_eq!(lines[5], "met: 1; MISSED: 1; not measured: 0; waits for a card: 0");
    }
}
