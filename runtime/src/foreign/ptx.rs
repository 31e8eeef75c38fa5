//! The entry points of a PTX module. Their bodies are the driver's to read.

use super::{
    Reading,
    image::{Class, Image, Signature, Slot, damaged},
};
use crate::bundle::ObjectFormat;

pub(super) fn read(bytes: &[u8]) -> Reading<Image> {
    // Editors add the mark and the carriage returns, and NVRTC ends its text with a zero.
    let text = String::from_utf8_lossy(bytes).replace("\r\n", "\n");
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\0');
    let tokens = tokens(text);
    if tokens.first() != Some(&".version") {
        return Err("it is not PTX, a cubin or a code object".into());
    }
    if text.contains('\0') {
        return Err(damaged("its text has a zero byte"));
    }
    let (mut chip, mut kernels, mut depth) = (None, Vec::new(), 0_usize);
    for (at, &token) in tokens.iter().enumerate() {
        match token {
            "{" => depth += 1,
            "}" => depth = depth.checked_sub(1).ok_or_else(|| damaged("a `}` closes nothing"))?,
            ".target" if chip.is_none() => chip = tokens.get(at + 1),
            ".address_size" if tokens.get(at + 1) == Some(&"32") => return Err("it has 32-bit addresses".into()),
            ".entry" if depth == 0 => kernels.extend(entry(&tokens[at + 1..])?),
            _ => {}
        }
    }
    if depth > 0 {
        return Err(damaged("it ends within a body"));
    }
    let chip = chip.ok_or_else(|| damaged("it has no `.target`"))?;
    Ok(Image::new(ObjectFormat::Ptx, (*chip).into(), text.as_bytes(), kernels))
}

/// Words, strings and single marks, without comments. A dot starts a new word.
fn tokens(mut text: &str) -> Vec<&str> {
    let (mut tokens, is_plain) = (Vec::new(), |c: char| c.is_ascii_alphanumeric() || "_$%".contains(c));
    while let Some(first) = text.chars().next() {
        let past = |start: usize, end: &str| text[start..].find(end).map_or(text.len(), |at| start + at + end.len());
        let (len, is_kept) = match first {
            '/' if text.starts_with("//") => (past(2, "\n"), false),
            '/' if text.starts_with("/*") => (past(2, "*/"), false),
            '"' => (past(1, "\""), true),
            _ if first == '.' || is_plain(first) => {
                (text[1..].find(|c| !is_plain(c)).map_or(text.len(), |at| at + 1), true)
            }
            _ => (first.len_utf8(), !first.is_whitespace()),
        };
        tokens.extend(is_kept.then_some(&text[..len]));
        text = &text[len..];
    }
    tokens
}

fn number(token: &str) -> Option<u32> {
    token.strip_prefix("0x").map_or_else(|| token.parse(), |digits| u32::from_str_radix(digits, 16)).ok()
}

/// From what follows `.entry`. There is none for a kernel that is only announced.
fn entry(tokens: &[&str]) -> Reading<Option<Signature>> {
    let cut = || damaged("a kernel has no body");
    // The semicolon of a pragma ends only that.
    let is_end = |&at: &usize| {
        matches!(tokens[at], "{" | ".entry") || tokens[at] == ";" && !tokens[at.max(1) - 1].starts_with('"')
    };
    let end = (0..tokens.len()).find(is_end).ok_or_else(cut)?;
    let (&symbol, head) = tokens[..end].split_first().ok_or_else(cut)?;
    if tokens[end] != "{" {
        return Ok(None);
    }
    let unreadable = |what: &str| format!("cannot read the {what} of `{symbol}`");
    let (list, directives) = match head {
        ["(", rest @ ..] => {
            rest.split_at(rest.iter().position(|&own| own == ")").ok_or_else(|| unreadable("parameters"))?)
        }
        _ => (&[][..], head),
    };
    let slots = list.split(|&token| token == ",").filter(|_| !list.is_empty()).map(slot).collect::<Option<_>>();
    let sizes = |name: &str| {
        let Some(at) = directives.iter().position(|&token| token == name) else { return Ok(None) };
        let given = directives[at + 1..].iter().take_while(|token| !token.starts_with('.'));
        let given = given.filter(|&&token| token != ",").map(|token| number(token)).collect::<Option<Vec<_>>>();
        let given = given.filter(|given| (1..=3).contains(&given.len())).ok_or_else(|| unreadable(name))?;
        Ok::<_, String>(Some([0, 1, 2].map(|axis| given.get(axis).copied().unwrap_or(1))))
    };
    Ok(Some(Signature {
        symbol: symbol.into(),
        slots: slots.ok_or_else(|| unreadable("parameters"))?,
        block: sizes(".reqntid")?,
        max_threads: sizes(".maxntid")?.map(|sizes| sizes.map(u64::from).into_iter().fold(1, u64::saturating_mul)),
        cluster: sizes(".reqnctapercluster")?.map(|[along_x, ..]| along_x),
    }))
}

/// From `.param .u64 .ptr .global .align 1 x`, or `.param .align 8 .b8 line[16]`.
fn slot(tokens: &[&str]) -> Option<Slot> {
    let typed = |token: &&str| {
        let (letter, bits) = token.strip_prefix('.')?.split_at_checked(1)?;
        Some((letter.chars().next()?, bits.parse::<u8>().ok().filter(|&bits| bits >= 8 && bits.is_power_of_two())?))
    };
    let (letter, bits) = tokens.strip_prefix(&[".param"])?.iter().find_map(typed)?;
    let bytes = usize::from(bits / 8);
    if let [.., "[", count, "]"] = tokens {
        return Some(Slot { bytes: bytes * number(count)? as usize, class: Class::Value });
    }
    let class = match letter {
        _ if tokens.contains(&".ptr") => Class::Pointer,
        'f' => Class::Float,
        'u' | 's' => Class::Integer,
        'b' => Class::Unknown,
        _ => return None,
    };
    Some(Slot { bytes, class })
}
