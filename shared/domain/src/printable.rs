//! Outside text must not forge a line, reorder one, or steer a terminal.

/// Controls, line separators, and Unicode's `Bidi_Control` characters.
fn is_steering(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line, with such characters spelled out.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_steering(character) { shown.extend(character.escape_default()) } else { shown.push(character) }
    }
    shown
}

/// As [`printable`], but line breaks and tabs stay.
pub fn printable_lines(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let is_hidden = is_steering(character) && !matches!(character, '\n' | '\r' | '\t');
        if is_hidden { shown.extend(character.escape_default()) } else { shown.push(character) }
    }
    shown
}

/// The same JSON value, with escapes for those that JSON itself lets pass.
pub fn printable_json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for character in json.chars() {
        if character > '~' && is_steering(character) {
            shown.push_str(&format!("\\u{:04x}", u32::from(character)))
        } else {
            shown.push(character)
        }
    }
    shown
}

/// At most `max_chars` characters, ending in `…` where something was cut.
pub fn shorten(text: &str, max_chars: usize) -> String {
    if text.chars().nth(max_chars).is_none() {
        return text.to_owned();
    }
    text.chars().take(max_chars.saturating_sub(1)).chain(['…']).collect()
}

/// "1 message", or "2 messages". It takes only nouns whose plural ends in a plain s.
pub fn counted(count: impl std::fmt::Display, noun: &str) -> String {
    let count = count.to_string();
    if count == "1" { format!("1 {noun}") } else { format!("{count} {noun}s") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_steers_is_spelled_out() {
        assert_eq!(printable("é\n\u{1b}[0m\u{9b}\u{202e}\u{2028}€"), r"é\n\u{1b}[0m\u{9b}\u{202e}\u{2028}€");
        assert_eq!(printable_json("\"é\u{7f}\u{9b}\u{2066}\"\n"), "\"é\\u007f\\u009b\\u2066\"\n");
    }
}
