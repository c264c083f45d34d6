//! Runs a plan over a tree, within the limits that all of a message's expressions share.

use std::cell::RefCell;
use std::sync::{Arc, PoisonError};

use gridpost_domain::limits::{max_xpath_nodes, max_xpath_steps};
use xsd_schema::xpath::functions::{
    DynamicFunctionSignature, FunctionCatalog, FunctionEvaluator, FunctionHandle, XPath10Evaluator, atomize_to_string,
};
use xsd_schema::xpath::{
    AstNodeId, DomNavigator, DynamicContext, FunctionId, XPathContext, XPathError, XPathMode, XPathValue, XmlItem,
    eval_node,
};

use super::navigator::{Excess, Navigator, Position, Walk};
use super::plan::{HOOK, Hook, XPathPlan};
use super::work::{Evaluated, Kept};
use crate::Tree;

/// What took fewer steps than this is quicker worked out again than kept.
const WORTH_KEEPING: usize = 64;
/// In positions, which take 8 bytes each.
const MAX_KEPT: usize = 4_000_000;
const ENTRY_SIZE: usize = 16;

type Items<'w> = XPathValue<Navigator<'w>>;

pub(super) fn evaluate(plan: &XPathPlan, tree: &Tree<'_>, at: Position) -> Result<Evaluated, String> {
    within_limits(tree, |walk, kept| {
        let hooks = Hooks { plan, walk, kept: RefCell::new(kept) };
        let statics =
            XPathContext::new(&plan.names).with_mode(XPathMode::XPath10).with_function_catalog(&PlannedFunctions);
        let mut context = DynamicContext::new(&statics, 0)
            .with_context_node(walk.start(at))
            .with_position(1, 1)
            .with_function_evaluator(&hooks);
        eval_node(&plan.arena, plan.root, &mut context).map(|items| Evaluated::of(&items))
    })?
    .map_err(|error| error.to_string())
}

pub(super) fn texts(tree: &Tree<'_>, value: Evaluated) -> Result<Vec<String>, String> {
    Ok(match value {
        Evaluated::Nodes(nodes) => {
            within_limits(tree, |walk, _| nodes.iter().map(|at| walk.start(*at).value()).collect())?
        }
        Evaluated::Text(text) => vec![text],
        Evaluated::Number(number) => vec![number_as_text(number)],
        Evaluated::Boolean(value) => vec![value.to_string()],
    })
}

fn within_limits<T>(tree: &Tree<'_>, work: impl FnOnce(&Walk<'_>, &mut Kept) -> T) -> Result<T, String> {
    let size = tree.size();
    let steps = max_xpath_steps(size);
    let nodes = max_xpath_nodes(size);
    let mut so_far = tree.xpath_work.lock().unwrap_or_else(PoisonError::into_inner);
    let walk = Walk::new(&tree.dom, steps - so_far.steps, nodes);
    let outcome = work(&walk, &mut so_far.kept);
    so_far.steps = steps - walk.steps_left.get();
    let advice = "avoid going over siblings or comparing large node sets for each of many nodes";
    match walk.excess.get() {
        None => Ok(outcome),
        Some(Excess::Steps) => Err(format!("it takes this message past its work limit of {steps} steps; {advice}")),
        Some(Excess::Nodes) => Err(format!("it passes this message's work limit of {nodes} nodes at once; {advice}")),
    }
}

fn number_as_text(number: f64) -> String {
    match number {
        f64::INFINITY => "Infinity".to_owned(),
        f64::NEG_INFINITY => "-Infinity".to_owned(),
        0.0 => "0".to_owned(),
        _ => number.to_string(),
    }
}

fn nodes<'a, 'w>(items: &'a Items<'w>) -> impl Iterator<Item = &'a Navigator<'w>> {
    items.as_slice().iter().filter_map(|item| if let XmlItem::Node(node) = item { Some(node) } else { None })
}

fn positions(items: &Items<'_>) -> Vec<Position> {
    nodes(items).map(|node| node.at).collect()
}

impl Evaluated {
    fn of(items: &Items<'_>) -> Self {
        match items.as_slice() {
            [XmlItem::Atomic(value)] if value.type_code.is_numeric() => {
                Self::Number(items.as_f64().unwrap_or(f64::NAN))
            }
            [XmlItem::Atomic(value)] => {
                value.as_boolean().map_or_else(|| Self::Text(value.to_string_value()), Self::Boolean)
            }
            _ => Self::Nodes(positions(items)),
        }
    }

    fn size(&self) -> usize {
        match self {
            Self::Nodes(nodes) => nodes.len(),
            Self::Text(text) => text.len() / size_of::<Position>(),
            Self::Number(_) | Self::Boolean(_) => 0,
        }
    }
}

/// A plan has its functions looked up and their arguments converted, so the engine needs to know of none.
#[derive(Debug)]
struct PlannedFunctions;

impl FunctionCatalog for PlannedFunctions {
    fn lookup(&self, _namespace: &str, _name: &str, _arity: usize) -> Option<FunctionHandle> {
        None
    }

    fn get_signature(&self, _handle: FunctionHandle) -> Option<DynamicFunctionSignature> {
        None
    }
}

struct Hooks<'a, 'w> {
    plan: &'a XPathPlan,
    walk: &'w Walk<'w>,
    kept: RefCell<&'a mut Kept>,
}

impl<'w> FunctionEvaluator<Navigator<'w>> for Hooks<'_, 'w> {
    fn eval(
        &self,
        handle: FunctionHandle,
        context: &mut DynamicContext<'_, Navigator<'w>>,
        arguments: Vec<Items<'w>>,
    ) -> Result<Items<'w>, XPathError> {
        self.spend(4)?;
        if handle != HOOK.into() {
            return XPath10Evaluator.eval(handle, context, arguments);
        }
        let number = |index: usize| arguments[index].as_f64().unwrap_or(f64::NAN);
        let operands = &arguments[1..];
        Ok(match &self.plan.hooks[number(0) as usize] {
            Hook::Remember { name, body } => {
                self.remember((name.clone(), operands.iter().map(positions).collect()), *body, context)?
            }
            Hook::First => nodes(&operands[0]).next().cloned().map_or(Items::Empty, Items::from_node),
            Hook::Union => {
                let mut all: Vec<Position> = operands.iter().flat_map(positions).collect();
                all.sort();
                all.dedup();
                self.items(&Evaluated::Nodes(all))?
            }
            Hook::Sum => {
                let mut sum = 0.0;
                for node in nodes(&operands[0]) {
                    let term = self.eval(FunctionId::Number.into(), context, vec![Items::from_node(node.clone())])?;
                    sum += term.as_f64().unwrap_or(f64::NAN);
                }
                Items::double(sum)
            }
            Hook::Divide => Items::double(number(1) / number(2)),
            Hook::Substring => {
                let rounded = |index: usize| (number(index) + 0.5).floor();
                let kept = rounded(2)..if arguments.len() > 3 { rounded(2) + rounded(3) } else { f64::INFINITY };
                let text = atomize_to_string(operands[0].clone())?;
                let places = text.chars().zip(1u32..).filter(|(_, place)| kept.contains(&f64::from(*place)));
                Items::string(places.map(|(character, _)| character).collect::<String>())
            }
            Hook::NumberAsText => Items::string(number_as_text(number(1))),
            Hook::QualifiedName => Items::string(match nodes(&operands[0]).next() {
                Some(node) if node.prefix().is_empty() => node.local_name().to_owned(),
                Some(node) => format!("{}:{}", node.prefix(), node.local_name()),
                None => String::new(),
            }),
        })
    }
}

impl<'w> Hooks<'_, 'w> {
    fn spend(&self, steps: usize) -> Result<(), XPathError> {
        if self.walk.spend(steps) { Ok(()) } else { Err(XPathError::internal("past the work limit")) }
    }

    fn items(&self, value: &Evaluated) -> Result<Items<'w>, XPathError> {
        self.spend(value.size())?;
        Ok(match value {
            Evaluated::Nodes(all) => {
                Items::from_sequence(all.iter().map(|at| XmlItem::Node(self.walk.start(*at))).collect())
            }
            Evaluated::Text(text) => Items::string(text),
            Evaluated::Number(number) => Items::double(*number),
            Evaluated::Boolean(value) => Items::boolean(*value),
        })
    }

    fn remember(
        &self,
        key: (Arc<str>, Vec<Vec<Position>>),
        body: AstNodeId,
        context: &mut DynamicContext<'_, Navigator<'w>>,
    ) -> Result<Items<'w>, XPathError> {
        if let Some(value) = self.kept.borrow().values.get(&key) {
            return self.items(value);
        }
        let steps_before = self.walk.steps_left.get();
        let items = eval_node(&self.plan.arena, body, context)?;
        self.spend(0)?;
        if steps_before - self.walk.steps_left.get() >= WORTH_KEEPING {
            let value = Evaluated::of(&items);
            let mut kept = self.kept.borrow_mut();
            if kept.size > MAX_KEPT {
                **kept = Kept::default();
            }
            kept.size += ENTRY_SIZE + value.size() + key.1.iter().map(Vec::len).sum::<usize>();
            kept.values.insert(key, value);
        }
        Ok(items)
    }
}
