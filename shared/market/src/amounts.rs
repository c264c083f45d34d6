//! Tells a measured number from a code, a count or an id, by its element.

use gridpost_xml::Element;

const WORDS_FOR_A_QUANTITY: [&str; 3] = ["quantity", "amount", "volume"];
const ENDINGS_OF_A_MEASUREMENT: [&str; 7] = ["value", "reading", "consumption", "production", "energy", "kwh", "qty"];

fn is_number(element: Element<'_>) -> bool {
    element.children().next().is_none() && element.trimmed_text().parse::<f64>().is_ok_and(f64::is_finite)
}

pub(crate) fn is_name_of_total(name: &str) -> bool {
    let name = name.to_lowercase();
    name.contains("total") || name.starts_with("sum") || name.ends_with("sum")
}

fn is_name_of_quantity(name: &str) -> bool {
    is_name_of_total(name) || WORDS_FOR_A_QUANTITY.iter().any(|word| name.to_lowercase().contains(word))
}

pub(crate) fn is_name_of_measurement(name: &str) -> bool {
    let lowercase = name.to_lowercase();
    is_name_of_quantity(name) || ENDINGS_OF_A_MEASUREMENT.iter().any(|word| lowercase.ends_with(word))
}

pub(crate) fn is_named_as_total(element: Element<'_>) -> bool {
    is_name_of_total(element.name())
}

/// A number that is named as a quantity or a total.
pub(crate) fn is_quantity(element: Element<'_>, value_element: &str) -> bool {
    is_number(element) && (element.name() == value_element || is_name_of_quantity(element.name()))
}

pub(crate) fn is_quantity_attribute(name: &str, value: &str) -> bool {
    value.trim().parse::<f64>().is_ok() && is_name_of_quantity(name)
}

/// A quantity, or any other number that may have been measured.
pub(crate) fn is_amount(element: Element<'_>, value_element: &str) -> bool {
    if !is_number(element) {
        return false;
    }
    let name = element.name().to_lowercase();
    let is_an_edition = ["version", "revision", "release"].iter().any(|word| name.contains(word));
    is_quantity(element, value_element)
        || is_name_of_measurement(&name)
        || element.parent().is_some_and(is_named_as_total) && element.parent().and_then(Element::parent).is_some()
        || element.trimmed_text().contains('.') && !is_an_edition
}
