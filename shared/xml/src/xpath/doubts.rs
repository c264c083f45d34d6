//! Follows an expression through a schema instead of a document, to find what is legal and yet can hardly be meant.

use std::collections::{BTreeMap, BTreeSet};

use gridpost_domain::ElementName;
use xsd_schema::xpath::ast::{Axis, BinaryOpKind, KindTest, NameTest, NodeTest, PathExprNode, PathStepNode, ValueNode};
use xsd_schema::xpath::{AstArena, AstNode, AstNodeId};

use super::syntax;
use super::syntax::{XmlNamespaces, as_step, uri_of};
use crate::Vocabulary;
use crate::schema::DeclaredElement;

const EXACT_DIGITS: usize = f64::DIGITS as usize;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Doubt {
    /// The schema does not declare this name at this point of the path.
    Unmatched {
        step: String,
        /// What it may have there, spelled with the expression's prefixes.
        alternatives: Vec<String>,
        /// Not where a wildcard at that very place could hold it.
        is_certain: bool,
    },
    /// `<` and its kin compare numbers, so with this text they are always false.
    NotANumber(String),
    /// The same for an element of this name, which holds a date or a time.
    TimeCompared(String),
    /// A date with no quotes, which is a subtraction.
    BareDate,
    /// The schema lists what the element can hold, and this text is not among that.
    NotInList { text: String, listed: Vec<String> },
    /// A number this long equals its neighbours.
    TooManyDigits(String),
}

#[derive(Debug, Default)]
pub struct XPathReview {
    pub doubts: Vec<Doubt>,
    /// It is a path, or a union of paths, that selects nothing in any valid document, but for what a wildcard in the
    /// schema lets a document hold.
    pub selects_nothing_declared: bool,
}

/// Where a path may be, in some valid document.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Spot {
    /// An index in the vocabulary.
    Element(usize),
    /// An attribute, text or comment of that element.
    Within(usize),
    /// Somewhere in what a wildcard allows.
    Undeclared,
}

/// `None` where the expression is no path, or one that is not followed.
type Spots = Option<BTreeSet<Spot>>;

struct Reviewer<'a> {
    arena: &'a AstArena,
    prefixes: &'a XmlNamespaces,
    vocabulary: &'a Vocabulary,
    doubts: BTreeMap<AstNodeId, Doubt>,
    matched: BTreeSet<AstNodeId>,
}

/// A step is in doubt only if it matches in none of the kinds, since one expression may serve several versions.
pub(super) fn review(expression: &str, kinds: &[(&XmlNamespaces, Vocabulary)]) -> XPathReview {
    let Ok(parsed) = syntax::parse(expression) else { return XPathReview::default() };
    let mut doubts = BTreeMap::new();
    let mut matched = BTreeSet::new();
    let mut selected = (!kinds.is_empty()).then(BTreeSet::new);
    for (prefixes, vocabulary) in kinds {
        let mut reviewer = Reviewer { arena: &parsed.arena, prefixes, vocabulary, doubts, matched };
        let start = vocabulary.starts.iter().copied().map(Spot::Element).collect();
        selected = selected.zip(reviewer.follow(parsed.root, &Some(start))).map(|(so_far, spots)| &so_far | &spots);
        doubts = reviewer.doubts;
        matched = reviewer.matched;
    }
    doubts.retain(|id, _| !matched.contains(id));
    XPathReview {
        doubts: doubts.into_values().collect(),
        selects_nothing_declared: selected.as_ref().is_some_and(has_nothing_declared),
    }
}

fn has_nothing_declared(spots: &BTreeSet<Spot>) -> bool {
    spots.iter().all(|spot| *spot == Spot::Undeclared)
}

impl Reviewer<'_> {
    fn follow(&mut self, id: AstNodeId, from: &Spots) -> Spots {
        match self.arena.get(id) {
            AstNode::Expr(list) => self.follow(*list.items.first()?, from),
            AstNode::PathExpr(path) => self.path(path, from),
            AstNode::FilterExpr(filter) => {
                let spots = self.follow(filter.base, from);
                self.follow_each(&filter.predicates, &spots);
                spots
            }
            AstNode::FunctionCall(call) => {
                let spots = call.args.iter().map(|argument| self.follow(*argument, from)).collect::<Vec<_>>();
                // These give no text where they get none.
                let passes_on = ["string", "normalize-space", "translate"].contains(&call.local_name.as_str())
                    || call.local_name.starts_with("substring");
                spots.into_iter().next()?.filter(|spots| passes_on && has_nothing_declared(spots))
            }
            AstNode::Value(ValueNode::Integer(digits) | ValueNode::Double(digits))
                if digits.len() > EXACT_DIGITS && digits.bytes().all(|byte| byte.is_ascii_digit()) =>
            {
                self.doubts.insert(id, Doubt::TooManyDigits(digits.clone()));
                None
            }
            AstNode::UnaryOp(sign) => self.follow(sign.operand, from).and(None),
            AstNode::BinaryOp(operation) => {
                use BinaryOpKind::{GeneralEq, GeneralGe, GeneralGt, GeneralLe, GeneralLt, Sub, Union};
                let left = self.follow(operation.left, from);
                let right = self.follow(operation.right, from);
                let text = self.literal(operation.left).or_else(|| self.literal(operation.right));
                let doubt = match operation.kind {
                    GeneralLt | GeneralLe | GeneralGt | GeneralGe => match text.filter(|text| !is_number(text)) {
                        Some(text) => Some(Doubt::NotANumber(text)),
                        None => self.time_among(&left).or_else(|| self.time_among(&right)),
                    },
                    GeneralEq => text.and_then(|text| self.not_in_list(text, left.as_ref().or(right.as_ref())?)),
                    Sub if self.is_year_and_month(operation.left) => Some(Doubt::BareDate),
                    _ => None,
                };
                match doubt {
                    Some(doubt) => {
                        self.doubts.insert(id, doubt);
                    }
                    // In a version that lacks the element, the comparison says nothing either way.
                    None if left.iter().chain(&right).any(BTreeSet::is_empty) => {}
                    None => {
                        self.matched.insert(id);
                    }
                }
                (operation.kind == Union).then_some(&left? | &right?)
            }
            _ => None,
        }
    }

    fn follow_each(&mut self, predicates: &[AstNodeId], from: &Spots) {
        for predicate in predicates {
            self.follow(*predicate, from);
        }
    }

    /// Without the brackets and one-step paths that the parser puts around it.
    fn bare(&self, id: AstNodeId) -> &AstNode {
        match self.arena.get(id) {
            AstNode::Expr(list) if list.items.len() == 1 => self.bare(list.items[0]),
            AstNode::PathExpr(path) if path.steps.len() == 1 => self.bare(path.steps[0]),
            node => node,
        }
    }

    fn literal(&self, id: AstNodeId) -> Option<String> {
        if let AstNode::Value(ValueNode::String(text)) = self.bare(id) { Some(text.clone()) } else { None }
    }

    /// Such as `2026-03`.
    fn is_year_and_month(&self, id: AstNodeId) -> bool {
        let digits = |id| match self.bare(id) {
            AstNode::Value(ValueNode::Integer(digits) | ValueNode::Double(digits)) => digits.len(),
            _ => 0,
        };
        let AstNode::BinaryOp(operation) = self.bare(id) else { return false };
        operation.kind == BinaryOpKind::Sub && digits(operation.left) == 4 && digits(operation.right) == 2
    }

    /// `None` unless all of these are declared elements.
    fn declared(&self, spots: &BTreeSet<Spot>) -> Option<Vec<&DeclaredElement>> {
        let element = |spot: &Spot| match spot {
            Spot::Element(index) => Some(&self.vocabulary.elements[*index]),
            Spot::Within(_) | Spot::Undeclared => None,
        };
        // `//` finds whatever a wildcard may hold too, but is hardly meant for that.
        let elements: Option<Vec<_>> = spots.iter().filter(|spot| **spot != Spot::Undeclared).map(element).collect();
        elements.filter(|elements| !elements.is_empty())
    }

    fn time_among(&self, spots: &Spots) -> Option<Doubt> {
        let elements = self.declared(spots.as_ref()?)?;
        elements.iter().all(|element| element.is_time).then(|| Doubt::TimeCompared(elements[0].name.local.clone()))
    }

    fn not_in_list(&self, text: String, spots: &BTreeSet<Spot>) -> Option<Doubt> {
        let mut listed = BTreeSet::new();
        for element in self.declared(spots)? {
            listed.extend(element.values.as_ref()?.iter().cloned());
        }
        (!listed.contains(text.trim())).then(|| Doubt::NotInList { text, listed: listed.into_iter().collect() })
    }

    fn path(&mut self, path: &PathExprNode, from: &Spots) -> Spots {
        let mut spots =
            if path.is_absolute { Some([Spot::Element(Vocabulary::DOCUMENT)].into()) } else { from.clone() };
        for id in &path.steps {
            let Some(step) = as_step(self.arena, *id) else {
                spots = self.follow(*id, &spots);
                continue;
            };
            // After a step that matches nothing, the rest is not at fault.
            spots = spots.and_then(|spots| if spots.is_empty() { Some(spots) } else { self.step(*id, &step, &spots) });
            self.follow_each(&step.predicates, &spots);
        }
        spots
    }

    fn step(&mut self, id: AstNodeId, step: &PathStepNode, from: &BTreeSet<Spot>) -> Spots {
        let found = self.along(step.axis, from);
        let NodeTest::Name(test) = &step.test else {
            return matches!(step.test, NodeTest::Kind(KindTest::AnyKind)).then_some(found);
        };
        let names_at = |spot: &Spot| match (*spot, step.axis) {
            (Spot::Within(index), Axis::Attribute) => self.vocabulary.elements[index].attributes.iter().collect(),
            (Spot::Element(index), _) if index != Vocabulary::DOCUMENT => vec![&self.vocabulary.elements[index].name],
            _ => Vec::new(),
        };
        let fits =
            |spot: &Spot| *spot == Spot::Undeclared || names_at(spot).into_iter().any(|name| self.fits(test, name));
        let spots: BTreeSet<Spot> = found.iter().copied().filter(fits).collect();
        let prefix = test.prefix.as_deref().unwrap_or_default();
        let declared = found.iter().flat_map(names_at);
        // One wildcard anywhere lets `//` find any name. Only a name from another vocabulary is likely meant for it.
        let is_near = |name: &ElementName| {
            test.local_name.as_ref() == Some(&name.local)
                || uri_of(prefix, self.prefixes).is_ok_and(|uri| uri == name.xml_namespace)
                || prefix.is_empty() && step.axis != Axis::Attribute
        };
        let is_closed = || {
            let known: BTreeSet<Spot> = from.iter().copied().filter(|spot| *spot != Spot::Undeclared).collect();
            !known.is_empty() && !self.along(step.axis, &known).contains(&Spot::Undeclared)
        };
        if spots.is_empty() || has_nothing_declared(&spots) && (is_closed() || declared.clone().any(is_near)) {
            let at = if step.axis == Axis::Attribute { "@" } else { "" };
            let colon = if prefix.is_empty() { "" } else { ":" };
            let alternatives = BTreeSet::from_iter(declared.map(|name| self.spell(at, name))).into_iter().collect();
            let step = format!("{at}{prefix}{colon}{}", test.local_name.as_deref().unwrap_or("*"));
            let is_certain = spots.is_empty() || is_closed();
            self.doubts.entry(id).or_insert(Doubt::Unmatched { step, alternatives, is_certain });
        } else {
            self.matched.insert(id);
        }
        Some(spots)
    }

    /// All that the axis may lead to, and perhaps more.
    fn along(&self, axis: Axis, from: &BTreeSet<Spot>) -> BTreeSet<Spot> {
        let elements = &self.vocabulary.elements;
        let is_undeclared = from.contains(&Spot::Undeclared);
        let own = || from.iter().filter_map(|spot| if let Spot::Element(index) = spot { Some(*index) } else { None });
        let undeclared_if = |is_open: bool| (is_open || is_undeclared).then_some(Spot::Undeclared);
        let repeat = |axis: Axis| {
            let mut all = self.along(axis, from);
            loop {
                let next = self.along(axis, &all);
                if next.is_subset(&all) {
                    return all;
                }
                all.extend(next);
            }
        };
        match axis {
            Axis::SelfAxis => from.clone(),
            Axis::Child => {
                let below = |index: usize| elements[index].children.iter().copied().map(Spot::Element);
                let others = undeclared_if(own().any(|index| elements[index].has_other_children));
                own().flat_map(below).chain(own().map(Spot::Within)).chain(others).collect()
            }
            Axis::Attribute => {
                let others = undeclared_if(own().any(|index| elements[index].has_other_attributes));
                own().map(Spot::Within).chain(others).collect()
            }
            Axis::Parent => {
                let is_parent = |index: &usize| {
                    let element = &elements[*index];
                    from.contains(&Spot::Within(*index))
                        || element.children.iter().any(|child| from.contains(&Spot::Element(*child)))
                        || is_undeclared && (element.has_other_children || element.has_other_attributes)
                };
                (0..elements.len()).filter(is_parent).map(Spot::Element).chain(undeclared_if(false)).collect()
            }
            Axis::Descendant => repeat(Axis::Child),
            Axis::DescendantOrSelf => &repeat(Axis::Child) | from,
            Axis::Ancestor => repeat(Axis::Parent),
            Axis::AncestorOrSelf => &repeat(Axis::Parent) | from,
            Axis::FollowingSibling | Axis::PrecedingSibling => self.along(Axis::Child, &self.along(Axis::Parent, from)),
            Axis::Following | Axis::Preceding => {
                self.along(Axis::Descendant, &[Spot::Element(Vocabulary::DOCUMENT)].into())
            }
            Axis::Namespace => [Spot::Undeclared].into(),
        }
    }

    fn fits(&self, test: &NameTest, name: &ElementName) -> bool {
        let is_its_uri = |prefix: &str| uri_of(prefix, self.prefixes).is_ok_and(|uri| uri == name.xml_namespace);
        test.prefix.as_deref().is_none_or(is_its_uri)
            && test.local_name.as_ref().is_none_or(|local| *local == name.local)
    }

    fn spell(&self, at: &str, name: &ElementName) -> String {
        match self.prefixes.iter().find(|(_, uri)| **uri == name.xml_namespace) {
            Some((prefix, uri)) if !uri.is_empty() => format!("{at}{prefix}:{}", name.local),
            _ => format!("{at}{name}"),
        }
    }
}

fn is_number(text: &str) -> bool {
    let digits = text.trim().strip_prefix('-').unwrap_or(text.trim());
    digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') && digits.parse::<f64>().is_ok()
}
