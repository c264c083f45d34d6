//! What a template names, so that `check` can find what is missing without running it.

use minijinja::machinery::{Token, tokenize};

pub enum Reference<'s> {
    Filter(&'s str),
    Test(&'s str),
    Table(&'s str),
    /// `None` for a name that is worked out as it runs, or a file that may be missing.
    File(Option<&'s str>),
}

/// Each with its line.
pub fn references(source: &str) -> Vec<(usize, Reference<'_>)> {
    use Token::*;
    let (tokens, spans): (Vec<_>, Vec<_>) = tokenize(source, false, Default::default()).map_while(Result::ok).unzip();
    let mut found = Vec::new();
    for (index, span) in spans.iter().enumerate() {
        let rest = &tokens[index..];
        let name = match *rest {
            [Pipe, Ident(name), ..] | [BlockStart, Ident("filter"), Ident(name), ..] => Some(Reference::Filter(name)),
            [Ident("map"), ParenOpen, Str(name), Comma | ParenClose, ..] => Some(Reference::Filter(name)),
            [Ident("is"), Ident("not"), Ident(name), ..] | [Ident("is"), Ident(name), ..] => {
                Some(Reference::Test(name))
            }
            [Ident("lookup"), ParenOpen, Str(name), Comma | ParenClose, ..]
            | [Str("lookup"), Comma, Str(name), Comma | ParenClose, ..] => Some(Reference::Table(name)),
            [BlockStart, Ident("include" | "import" | "from" | "extends"), ..] => Some(match rest[2..] {
                [Str(name), BlockEnd | Ident("as" | "import" | "with" | "without"), ..] => Reference::File(Some(name)),
                _ => Reference::File(None),
            }),
            _ => None,
        };
        found.extend(name.map(|name| (span.start_line as usize, name)));
    }
    found
}
