//! Where a period keeps its points, and a point its value and quality.

use gridpost_xml::Element;

use super::reading::SeriesFormat;

/// What EDDIE, and ENTSO-E's measurement documents, call `quantity`.
pub const ENERGY_QUANTITY: &str = "energy_Quantity.quantity";

/// Its children, with the members of a `PointList` or the like in that list's place.
pub(super) fn listed<'t>(element: Element<'t>) -> impl Iterator<Item = Element<'t>> {
    element.children().flat_map(|child| {
        let is_list = matches!(child.name().strip_suffix("List"), Some(kind) if kind.ends_with("Point") || kind.ends_with("Period"));
        let members = is_list.then(|| child.children()).into_iter().flatten();
        members.chain((!is_list).then_some(child))
    })
}

pub(crate) fn value_in<'t>(point: Element<'t>, value_element: &str) -> Option<Element<'t>> {
    if value_element == "quantity" {
        return point.child("quantity").or_else(|| point.child(ENERGY_QUANTITY));
    }
    value_element.split('/').try_fold(point, Element::child)
}

/// `in_Quantity.quality` is about `in_Quantity.quantity`, and about no other value.
pub(super) fn quality_in<'t>(
    point: Element<'t>,
    format: SeriesFormat,
    value: Option<Element<'t>>,
) -> Option<Element<'t>> {
    if format == SeriesFormat::Nedu {
        return point.child("validationStatus");
    }
    let owner = value.and_then(|value| value.name().rsplit_once('.')).map(|(owner, _)| owner);
    let rank = |child: Element<'_>| match child.name().rsplit_once('.') {
        Some((own, "quality")) if Some(own) == owner => Some(0),
        Some((own, "quality")) if value.is_none() || point.child(&format!("{own}.quantity")).is_none() => Some(2),
        None if child.name().ends_with("quality") || child.name().ends_with("Quality") => Some(1),
        _ => None,
    };
    let ranked = point.children().filter_map(|child| Some((rank(child)?, child)));
    let beside_value = || value?.parent()?.child("quality");
    ranked.min_by_key(|(rank, _)| *rank).map(|(_, child)| child).or_else(beside_value)
}
