//! XPath 1.0 lets comparisons follow each other, as in `a < b = c`. The engine's grammar wants brackets there.

use xsd_schema::xpath::{Lexer, Token, XPathMode};

/// Operands with only comparisons between them.
#[derive(Default)]
struct Chain {
    start: usize,
    /// `<` and its kin bind tighter than `=` and `!=`, so their left operand starts after the last of those.
    after_equality: Option<usize>,
    has_relation: bool,
}

/// The expression with the brackets that its chains imply.
pub(super) fn bracketed(expression: &str) -> String {
    let mut chain = Chain::default();
    let mut outer = Vec::new();
    let mut brackets = Vec::new();
    for (start, token, end) in Lexer::new_with_mode(expression, XPathMode::XPath10).map_while(Result::ok) {
        let mut enclose = |from: usize| brackets.extend([(from, '('), (start, ')')]);
        match token {
            Token::LessThan | Token::LessEquals | Token::GreaterThan | Token::GreaterEquals => {
                if chain.has_relation {
                    enclose(chain.after_equality.unwrap_or(chain.start));
                }
                chain.has_relation = true;
            }
            Token::Equals | Token::NotEquals => {
                chain.close(&mut enclose);
                if chain.has_relation || chain.after_equality.is_some() {
                    enclose(chain.start);
                }
                chain = Chain { start: chain.start, after_equality: Some(end), has_relation: false };
            }
            Token::LParen | Token::LBracket => outer.push(std::mem::replace(&mut chain, Chain::from(end))),
            Token::RParen | Token::RBracket => {
                std::mem::replace(&mut chain, outer.pop().unwrap_or_default()).close(enclose);
            }
            Token::And | Token::Or | Token::Comma => std::mem::replace(&mut chain, Chain::from(end)).close(enclose),
            _ => {}
        }
    }
    // The lexer counts characters.
    let mut text: Vec<char> = expression.chars().collect();
    chain.close(|from| brackets.extend([(from, '('), (text.len(), ')')]));
    brackets.sort();
    for (offset, bracket) in brackets.into_iter().rev() {
        text.insert(offset, bracket);
    }
    String::from_iter(text)
}

impl Chain {
    fn from(start: usize) -> Self {
        Self { start, ..Self::default() }
    }

    /// Ends the right operand of an equality.
    fn close(&self, enclose: impl FnOnce(usize)) {
        if self.has_relation
            && let Some(start) = self.after_equality
        {
            enclose(start);
        }
    }
}
