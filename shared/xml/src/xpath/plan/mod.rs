//! Rewrites a parsed expression into one that the engine answers rightly, and without doing the same work twice.
//!
//! Every conversion is spelled out, because the engine's own follow XPath 2.0 in places.

mod paths;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use gridpost_domain::counted;
use xsd_schema::namespace::NameTable;
use xsd_schema::types::XmlValue;
use xsd_schema::xpath::ast::{BinaryOpKind, BinaryOpNode, FunctionCallNode, UnaryOpKind, UnaryOpNode, ValueNode};
use xsd_schema::xpath::functions::{FunctionCatalog, FunctionHandle, XPath10Catalog};
use xsd_schema::xpath::{AstArena, AstNode, AstNodeId, FunctionId, SourceSpan};

use super::syntax::{self, ValueKind, XmlNamespaces};

/// No expression of XPath 1.0 calls this function, so its handle is free. The first argument says which hook is meant.
pub(super) const HOOK: FunctionId = FunctionId::Trace;
const NOWHERE: SourceSpan = SourceSpan { start: 0, end: 0 };

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum WantedNodes {
    All,
    /// Of a node set, only its first node.
    First,
    Truth,
}

/// What is done outside the engine.
pub(super) enum Hook {
    /// The value of `body` depends only on the nodes that are the arguments.
    Remember {
        name: Arc<str>,
        body: AstNodeId,
    },
    First,
    /// The engine's takes quadratic time.
    Union,
    /// The engine's fails on text that is no number.
    Sum,
    /// The engine's ignores the sign of a zero.
    Divide,
    /// The engine's overflows on an infinite length, and rounds a negative half the wrong way.
    Substring,
    /// The engine writes `1.0E7`.
    NumberAsText,
    /// The tree keeps a prefix and its local name apart.
    QualifiedName,
}

pub(super) struct XPathPlan {
    pub arena: AstArena,
    pub root: AstNodeId,
    pub names: NameTable,
    pub hooks: Vec<Hook>,
}

/// What a value depends on, from least to most.
#[derive(Clone)]
enum Dependence {
    Nothing,
    /// The document, and the nodes that these paths lead up to. Many context nodes share those.
    Ancestors(Vec<AstNodeId>),
    ContextNode,
    ContextPosition,
}

impl Dependence {
    fn and(self, other: &Self) -> Self {
        match (self, other) {
            (Self::ContextPosition, _) | (_, Self::ContextPosition) => Self::ContextPosition,
            (Self::ContextNode, _) | (_, Self::ContextNode) => Self::ContextNode,
            (Self::Ancestors(own), Self::Ancestors(others)) => Self::Ancestors([own.as_slice(), others].concat()),
            (Self::Nothing, other) => other.clone(),
            (own, Self::Nothing) => own,
        }
    }
}

/// An expression in the new arena.
struct PlannedExpression {
    id: AstNodeId,
    kind: ValueKind,
    reach: Dependence,
}

struct XPathPlanner<'a> {
    source: &'a AstArena,
    prefixes: &'a XmlNamespaces,
    arena: AstArena,
    names: NameTable,
    hooks: Vec<Hook>,
}

impl XPathPlan {
    pub fn new(expression: &str, prefixes: &XmlNamespaces, wanted: WantedNodes) -> Result<Self, String> {
        let parsed = syntax::parse(expression)?;
        let arena = AstArena::new();
        let names = NameTable::new();
        let mut planner = XPathPlanner { source: &parsed.arena, prefixes, arena, names, hooks: Vec::new() };
        let mut term = planner.term(parsed.root)?;
        if wanted == WantedNodes::First && term.kind == ValueKind::Nodes {
            term.id = planner.hook(Hook::First, &[term.id]);
        }
        let kind = if wanted == WantedNodes::Truth { ValueKind::Boolean } else { term.kind };
        let root = planner.operand(term, kind)?.id;
        Ok(Self { arena: planner.arena, root, names: planner.names, hooks: planner.hooks })
    }
}

fn not_in_1_0<T>(what: &str) -> Result<T, String> {
    Err(format!("{what} is not XPath 1.0"))
}

fn reach_of(terms: &[PlannedExpression]) -> Dependence {
    terms.iter().fold(Dependence::Nothing, |reach, term| reach.and(&term.reach))
}

impl XPathPlanner<'_> {
    fn term(&mut self, id: AstNodeId) -> Result<PlannedExpression, String> {
        match self.source.get(id) {
            AstNode::Expr(list) if list.items.len() == 1 => self.term(list.items[0]),
            AstNode::Value(text @ ValueNode::String(_)) => Ok(PlannedExpression {
                id: self.arena.add(AstNode::Value(text.clone())),
                kind: ValueKind::Text,
                reach: Dependence::Nothing,
            }),
            AstNode::Value(ValueNode::Integer(digits) | ValueNode::Decimal(digits)) => {
                let id = self.number(digits.parse().unwrap_or(f64::NAN));
                Ok(PlannedExpression { id, kind: ValueKind::Number, reach: Dependence::Nothing })
            }
            AstNode::Value(ValueNode::Double(_)) => not_in_1_0("a number with an exponent"),
            AstNode::VarRef(variable) => {
                Err(format!("there are no variables, so `${}` has no value", variable.local_name))
            }
            AstNode::FunctionCall(call) => self.function(call),
            AstNode::PathExpr(path) => self.path(path),
            AstNode::FilterExpr(filter) => self.filter(filter),
            AstNode::UnaryOp(sign) if sign.kind == UnaryOpKind::Negate => {
                let operand = self.term(sign.operand)?;
                let operand = self.operand(operand, ValueKind::Number)?;
                let id = self.arena.add(AstNode::UnaryOp(UnaryOpNode::new(sign.kind, operand.id, NOWHERE)));
                Ok(PlannedExpression { id, ..operand })
            }
            AstNode::BinaryOp(operation) => self.operation(operation),
            _ => not_in_1_0("a part of it"),
        }
    }

    fn operation(&mut self, operation: &BinaryOpNode) -> Result<PlannedExpression, String> {
        use BinaryOpKind::*;
        let left = self.term(operation.left)?;
        let right = self.term(operation.right)?;
        let compared = |own: ValueKind, other: ValueKind| match (own, other) {
            (ValueKind::Nodes, ValueKind::Boolean) => ValueKind::Boolean,
            _ => own,
        };
        let (left_kind, right_kind, kind) = match operation.kind {
            Or | And => (ValueKind::Boolean, ValueKind::Boolean, ValueKind::Boolean),
            Add | Sub | Mul | Div | Mod => (ValueKind::Number, ValueKind::Number, ValueKind::Number),
            Union => (ValueKind::Nodes, ValueKind::Nodes, ValueKind::Nodes),
            GeneralEq | GeneralNe | GeneralLt | GeneralLe | GeneralGt | GeneralGe => {
                (compared(left.kind, right.kind), compared(right.kind, left.kind), ValueKind::Boolean)
            }
            _ => return not_in_1_0("one of its operators"),
        };
        let operands = [self.operand(left, left_kind)?, self.operand(right, right_kind)?];
        let left = operands[0].id;
        let right = operands[1].id;
        let id = match operation.kind {
            Union => self.hook(Hook::Union, &[left, right]),
            Div => self.hook(Hook::Divide, &[left, right]),
            other => self.arena.add(AstNode::BinaryOp(BinaryOpNode::new(other, left, right, NOWHERE))),
        };
        Ok(PlannedExpression { id, kind, reach: reach_of(&operands) })
    }

    fn function(&mut self, call: &FunctionCallNode) -> Result<PlannedExpression, String> {
        let name = call.local_name.as_str();
        let ("", Some(signature)) = (call.prefix.as_str(), syntax::signature_of(name)) else {
            let colon = if call.prefix.is_empty() { "" } else { ":" };
            return Err(format!("`{}{colon}{name}()` is not an XPath 1.0 function", call.prefix));
        };
        let wrong_arity = || format!("`{name}()` does not take {}", counted(call.args.len(), "argument"));
        if !signature.arity.contains(&call.args.len()) {
            return Err(wrong_arity());
        }
        let mut given = call.args.iter().map(|id| self.term(*id)).collect::<Result<Vec<_>, _>>()?;
        if given.is_empty() && !signature.parameters.is_empty() {
            given.push(self.context_node());
        }
        let kinds = signature.parameters.iter().chain(signature.parameters.last().into_iter().cycle());
        let operands = given.into_iter().zip(kinds).map(|(term, kind)| self.operand(term, *kind));
        let operands = operands.collect::<Result<Vec<_>, _>>()?;
        let mut arguments: Vec<AstNodeId> = operands.iter().map(|term| term.id).collect();
        if matches!(name, "name" | "local-name" | "namespace-uri") {
            arguments = vec![self.hook(Hook::First, &arguments)];
        }
        let id = match name {
            "string" | "number" | "boolean" => arguments[0],
            "sum" => self.hook(Hook::Sum, &arguments),
            "substring" => self.hook(Hook::Substring, &arguments),
            "name" => self.hook(Hook::QualifiedName, &arguments),
            // Only a DTD can declare an id, and no message may have one.
            "id" => self.hook(Hook::Union, &[]),
            _ => self.call(XPath10Catalog.lookup("", name, arguments.len()).ok_or_else(wrong_arity)?, arguments),
        };
        let reach = match name {
            "position" | "last" => Dependence::ContextPosition,
            "lang" => reach_of(&operands).and(&Dependence::ContextNode),
            _ => reach_of(&operands),
        };
        Ok(PlannedExpression { id, kind: signature.result, reach })
    }

    /// The term converted to `kind`, and worked out only once for all the context nodes that give it the same value.
    fn operand(&mut self, term: PlannedExpression, kind: ValueKind) -> Result<PlannedExpression, String> {
        let id = match (term.kind, kind) {
            (own, wanted) if own == wanted => term.id,
            (_, ValueKind::Nodes) => return Err("it has a value where XPath 1.0 wants a path".to_owned()),
            (ValueKind::Number, ValueKind::Text) => self.hook(Hook::NumberAsText, &[term.id]),
            (_, ValueKind::Text) => self.call(FunctionId::String.into(), vec![term.id]),
            (_, ValueKind::Number) => self.call(FunctionId::Number.into(), vec![term.id]),
            (_, ValueKind::Boolean) => self.call(FunctionId::Boolean.into(), vec![term.id]),
        };
        let id = if let Dependence::Ancestors(paths) = &term.reach { self.remember(id, paths) } else { id };
        Ok(PlannedExpression { id, kind, reach: term.reach })
    }

    fn remember(&mut self, body: AstNodeId, depends_on: &[AstNodeId]) -> AstNodeId {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let name = SERIAL.fetch_add(1, Ordering::Relaxed).to_string().into();
        self.hook(Hook::Remember { name, body }, depends_on)
    }

    fn hook(&mut self, hook: Hook, arguments: &[AstNodeId]) -> AstNodeId {
        let index = self.number(self.hooks.len() as f64);
        self.hooks.push(hook);
        self.call(HOOK.into(), [&[index], arguments].concat())
    }

    fn call(&mut self, handle: FunctionHandle, arguments: Vec<AstNodeId>) -> AstNodeId {
        let call = FunctionCallNode::new(String::new(), String::new(), arguments, NOWHERE);
        self.arena.add(AstNode::FunctionCall(FunctionCallNode { function_handle: Some(handle), ..call }))
    }

    fn number(&mut self, number: f64) -> AstNodeId {
        self.arena.add(AstNode::Value(ValueNode::Typed(XmlValue::double(number))))
    }
}
