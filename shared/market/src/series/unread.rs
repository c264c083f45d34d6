//! Finds the values in a document that would be in no reading.
//!
//! Not every number is one: a series also has totals, versions and the ratings of equipment. A number counts where it
//! has a position or a time of its own, or is named as a measurement and is repeated or all that there is.

use std::collections::{HashMap, HashSet};

use gridpost_domain::{Code, Problem, shorten};
use gridpost_xml::Element;
use uppsala::NodeId;

use super::period::Period;
use super::point::value_in;
use crate::amounts::{is_name_of_measurement, is_name_of_total};

const NAMES_OF_A_POSITION: [&str; 4] = ["position", "pos", "sequence", "seq"];
/// A number is no value if its name has one of these.
const WORDS_FOR_A_LABEL: [&str; 17] = [
    "position",
    "sequence",
    "quality",
    "status",
    "code",
    "type",
    "reason",
    "mrid",
    "identification",
    "version",
    "revision",
    "number",
    "factor",
    "multiplier",
    "nominal",
    "rated",
    "origin",
];

/// What is known of the elements around a number.
#[derive(Clone, Copy, Default)]
struct Around {
    has_position: bool,
    is_total: bool,
}

struct UnreadSearch<'a> {
    value_element: &'a str,
    is_exempt: &'a dyn Fn(Element<'_>) -> bool,
    /// Those of the periods that were read.
    periods: HashMap<NodeId, &'a Period<'a>>,
    /// Those periods, and all that hold one.
    holders: HashSet<NodeId>,
    has_readings: bool,
}

/// A number, as an element's text or in an attribute.
struct Number<'t> {
    element: Element<'t>,
    name: String,
    has_decimals: bool,
}

pub(super) fn refuse<'a>(
    root: Element<'a>,
    periods: &'a [Period<'a>],
    value_element: &'a str,
    is_exempt: &'a dyn Fn(Element<'_>) -> bool,
) -> Result<(), Problem> {
    let mut holders = HashSet::new();
    for period in periods {
        let mut next = Some(period.element);
        while let Some(holder) = next.filter(|holder| holders.insert(holder.id)) {
            next = holder.parent();
        }
    }
    let has_readings = periods.iter().any(|period| period.point_elements().next().is_some());
    let periods = periods.iter().map(|period| (period.element.id, period)).collect();
    UnreadSearch { value_element, is_exempt, periods, holders, has_readings }.visit(root, Around::default(), false)
}

impl UnreadSearch<'_> {
    fn visit(&self, element: Element<'_>, mut around: Around, is_repeated: bool) -> Result<(), Problem> {
        if (self.is_exempt)(element) {
            return Ok(());
        }
        let mut read_points = HashSet::new();
        if let Some(period) = self.periods.get(&element.id) {
            for point in period.point_elements() {
                self.check_point(point)?;
                read_points.extend(point.parent().map(|holder| holder.id));
            }
        }
        // A series may have a sequence number, and the whole document has a time of creation.
        let may_be_a_row = !self.holders.contains(&element.id) && element.parent().is_some();
        around.has_position |= may_be_a_row && has_position(element);
        around.is_total |= element.parent().is_some() && is_name_of_total(element.name());
        let has_time = may_be_a_row && has_time(element);

        let is_read = |child: &Element<'_>| {
            read_points.contains(&child.id) || child.name() == "Point" && read_points.contains(&element.id)
        };
        let children = Vec::from_iter(element.children().filter(|child| !is_read(child)));
        let mut counts: HashMap<&str, usize> = HashMap::new();
        for child in &children {
            *counts.entry(child.name()).or_default() += 1;
        }
        let in_children = children.iter().filter(|child| !(self.is_exempt)(**child)).filter_map(|it| number_in(*it));
        for number in attributes_of(element).into_iter().chain(in_children) {
            let is_one_of_many = may_be_a_row && is_repeated
                || number.element.id != element.id && counts.get(number.element.name()).is_some_and(|count| *count > 1);
            if self.is_a_value(&number, around, has_time, is_one_of_many) {
                let remedy = "set `time_series` to the document's format, or remove it to pass the document on unread";
                return Err(unread(&number, &format!("in no series that this type can read; {remedy}")));
            }
        }
        children.iter().try_for_each(|child| self.visit(*child, around, counts[child.name()] > 1))
    }

    fn is_a_value(&self, number: &Number<'_>, around: Around, has_time: bool, is_one_of_many: bool) -> bool {
        let is_measurement = number.name == self.value_element || is_name_of_measurement(&number.name);
        if is_label(&number.name) && number.name != self.value_element {
            return false;
        }
        if around.has_position {
            return true;
        }
        if around.is_total || is_name_of_total(&number.name) {
            return false;
        }
        // CIM spells a property of something else with dots.
        let is_bare_decimal = number.has_decimals && !number.name.contains('.');
        let is_placed = has_time || has_time_in_attribute(number.element);
        is_measurement && (is_placed || is_one_of_many || !self.has_readings) || is_bare_decimal && is_placed
    }

    /// A point may have further values, such as a price beside its quantity, if it has the one that is wanted.
    fn check_point(&self, point: Element<'_>) -> Result<(), Problem> {
        let wanted = self.value_element;
        let Some(value) = value_in(point, wanted).filter(|value| !value.trimmed_text().is_empty()) else {
            let numbers =
                point.descendants().into_iter().flat_map(|it| number_in(it).into_iter().chain(attributes_of(it)));
            let Some(number) = numbers.into_iter().find(|number| !is_label(&number.name)) else { return Ok(()) };
            // An empty element says that the value is missing.
            if value_in(point, wanted).is_some_and(|value| value.id != number.element.id) {
                return Ok(());
            }
            let path = path_within(point, number.element);
            return Err(unread(
                &number,
                &format!("in a point that has no `{wanted}`; set `value_element` to `{path}`"),
            ));
        };
        let of_that_name = value.parent().map_or(1, |holder| holder.children_named(value.name()).count());
        if of_that_name > 1 || value.children().nth(1).is_some() {
            let line = value.line();
            let name = value.name();
            let detail =
                format!("line {line}: the point has several values under `{name}`; make `value_element` name one");
            return Err(Problem::new(Code::UnreadValues, detail));
        }
        Ok(())
    }
}

fn unread(number: &Number<'_>, why: &str) -> Problem {
    let line = number.element.line();
    let name = shorten(&number.name, 60);
    Problem::new(Code::UnreadValues, format!("line {line}: the value of `{name}` is {why}"))
}

fn path_within(point: Element<'_>, element: Element<'_>) -> String {
    let upwards = std::iter::successors(Some(element), |it| it.parent()).take_while(|it| it.id != point.id);
    let mut names = Vec::from_iter(upwards.map(Element::name));
    names.reverse();
    shorten(&names.join("/"), 100)
}

fn as_number<'t>(element: Element<'t>, name: &str, text: &str) -> Option<Number<'t>> {
    let is_number = text.trim().replacen(',', ".", 1).parse::<f64>().is_ok_and(f64::is_finite);
    is_number.then(|| Number { element, name: name.to_owned(), has_decimals: text.contains(['.', ',']) })
}

/// ENTSO-E's older formats keep an element's text in its attribute `v`.
fn own_text(element: Element<'_>) -> Option<&str> {
    element.attribute("v").or(element.only_text())
}

fn number_in(element: Element<'_>) -> Option<Number<'_>> {
    as_number(element, element.name(), own_text(element)?)
}

fn attributes_of(element: Element<'_>) -> Vec<Number<'_>> {
    let mut numbers = Vec::new();
    element.tree.dom.for_each_attribute_full(element.id, |_, _, name, value| {
        if name != "v" {
            numbers.extend(as_number(element, name, value));
        }
    });
    numbers
}

fn is_position(name: &str) -> bool {
    NAMES_OF_A_POSITION.iter().any(|it| it.eq_ignore_ascii_case(name))
}

fn is_label(name: &str) -> bool {
    let is_id = name == "id" || name.ends_with("Id") || name.ends_with("ID");
    let name = name.to_lowercase();
    is_id || is_position(&name) || WORDS_FOR_A_LABEL.iter().any(|word| name.contains(word))
}

fn has_position(element: Element<'_>) -> bool {
    element.children().any(|child| is_position(child.name()))
        || attributes_of(element).iter().any(|number| is_position(&number.name))
}

fn is_time(text: &str) -> bool {
    text.trim()
        .get(.."2026-03-01".len())
        .is_some_and(|date| date.contains('-') && date.parse::<jiff::civil::Date>().is_ok())
}

fn has_time_in_attribute(element: Element<'_>) -> bool {
    let mut has_time = false;
    element.tree.dom.for_each_attribute_full(element.id, |_, _, _, value| has_time |= is_time(value));
    has_time
}

/// In a child, or in one of a child such as `timePeriod`.
fn has_time(element: Element<'_>) -> bool {
    let is_a_time = |it: Element<'_>| own_text(it).is_some_and(is_time);
    let holds_bounds = |it: Element<'_>| it.children().next().is_some_and(|first| first.name() == "start");
    has_time_in_attribute(element) || element.children().any(|child| is_a_time(child) || holds_bounds(child))
}
