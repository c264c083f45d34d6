//! One walk over a document, for all that may name a point and all that may be a measured amount.

use std::collections::{BTreeSet, HashSet};

use gridpost_domain::{Calendar, DatasourceId};
use gridpost_xml::{Element, XPaths};
use uppsala::NodeId;
use uppsala::dom::NodeKindTag;

use crate::amounts::{is_amount, is_quantity_attribute};

/// The length of a metering point's GS1 number.
const POINT_DIGITS: usize = 18;

/// Both in document order.
pub(super) struct FoundMentions {
    pub mentions: Vec<Mention>,
    pub amounts: Vec<usize>,
}

pub(super) fn run(root: Element<'_>, hints: &Hints<'_>) -> FoundMentions {
    let mut search = MentionSearch::new(hints);
    search.visit(root);
    let amounts = std::mem::take(&mut search.amounts);
    FoundMentions { mentions: search.into_mentions(root), amounts }
}

/// An element's local name, after its parent's.
type NameInParent<'t> = (&'t str, &'t str);

struct MentionSearch<'t, 'h> {
    datasources: BTreeSet<&'h str>,
    value_element: &'h str,
    found: Vec<Mention>,
    amounts: Vec<usize>,
    /// Where a datasource has stood. Whatever else stands at such a spot is one too.
    spots_of_datasources: HashSet<NameInParent<'t>>,
    /// The elements with no children, outside the points of a period, that are not yet among `found`.
    other_leaves: Vec<Element<'t>>,
    /// The series in which nothing is named as a point.
    nameless_series: HashSet<NodeId>,
    points_named: usize,
}

impl<'t, 'h> MentionSearch<'t, 'h> {
    fn new(hints: &Hints<'h>) -> Self {
        Self {
            datasources: hints.datasources.iter().map(DatasourceId::as_str).collect(),
            value_element: hints.value_element,
            found: Vec::new(),
            amounts: Vec::new(),
            spots_of_datasources: HashSet::new(),
            other_leaves: Vec::new(),
            nameless_series: HashSet::new(),
            points_named: 0,
        }
    }

    /// Returns whether the element is a period. The parser has limited the depth.
    fn visit(&mut self, element: Element<'t>) -> bool {
        let dom = &element.tree.dom;
        let named_before = self.points_named;
        self.search_attributes(element);
        let mut is_leaf = true;
        let mut is_period = false;
        let mut is_series = false;
        for node in dom.children_iter(element.id) {
            let child = Element { tree: element.tree, id: node };
            match dom.node_kind_tag_of(node) {
                Some(NodeKindTag::Element) if child.name() == "Point" => {
                    if !is_period {
                        self.amounts.push(child.range().start);
                    }
                    is_leaf = false;
                    is_period = true;
                    // Nearly all of a document is points, and hardly any of those names anything.
                    if may_have_point_number(child.source()) {
                        self.visit(child);
                    }
                }
                Some(NodeKindTag::Element) => {
                    is_leaf = false;
                    is_series |= self.visit(child);
                }
                Some(NodeKindTag::Comment | NodeKindTag::ProcessingInstruction) => {
                    for id in point_numbers(child.source()) {
                        self.found.push(Mention { is_copied: false, ..mention(id, element, child.range().start) });
                    }
                }
                _ => {
                    let ids = point_numbers(dom.text_content(node).unwrap_or_default());
                    for id in ids {
                        if !names_a_party_or_an_area(element) {
                            self.found.push(mention(id, element, child.range().start));
                        }
                    }
                }
            }
        }
        if is_leaf {
            self.visit_leaf(element);
        }
        if is_series && self.points_named == named_before {
            self.nameless_series.insert(element.id);
        }
        is_period
    }

    fn visit_leaf(&mut self, leaf: Element<'t>) {
        let text = leaf.trimmed_text();
        let offset = leaf.range().start;
        if names_a_party_or_an_area(leaf) {
            return;
        } else if self.datasources.contains(&*text) {
            self.spots_of_datasources.insert(spot_of(leaf));
        } else if is_amount(leaf, self.value_element) {
            return self.amounts.push(offset);
        } else if !is_named_as_point(spot_of(leaf)) {
            return self.other_leaves.push(leaf);
        }
        self.points_named += usize::from(!text.is_empty());
        self.found.push(Mention { is_named_as_point: true, ..mention(&text, leaf, offset) });
    }

    fn search_attributes(&mut self, element: Element<'t>) {
        element.tree.dom.for_each_attribute_full(element.id, |_, _, name, value| {
            let offset = element.range().start;
            if is_quantity_attribute(name, value) {
                self.amounts.push(offset);
            }
            self.found.extend(point_numbers(value).map(|id| mention(id, element, offset)));
            if self.datasources.contains(value.trim()) || is_named_as_point((element.name(), name)) {
                self.points_named += 1;
                self.found.push(mention(value.trim(), element, offset));
            }
        });
    }

    fn into_mentions(mut self, root: Element<'t>) -> Vec<Mention> {
        for leaf in std::mem::take(&mut self.other_leaves) {
            let text = leaf.trimmed_text();
            let offset = leaf.range().start;
            if self.spots_of_datasources.contains(&spot_of(leaf)) || self.may_name_its_point(leaf, &text) {
                self.found.push(mention(&text, leaf, offset));
            }
            let words = text.split(|c: char| c.is_whitespace() || ",;:()'\"".contains(c));
            let named = words.map(|word| word.trim_end_matches('.')).filter(|word| self.datasources.contains(word));
            self.found.extend(named.map(|id| mention(id, leaf, offset)));
        }
        self.found.retain(|mention| !mention.id.is_empty() && !mention.id.contains(char::is_whitespace));
        // An XPath may put an id together, or read it where we do not look.
        let seen = HashSet::<&str>::from_iter(self.found.iter().map(|mention| mention.id.as_str()));
        let unseen = self.datasources.iter().filter(|id| !seen.contains(*id));
        let unseen = Vec::from_iter(unseen.map(|id| Mention { is_copied: false, ..mention(id, root, 0) }));
        self.found.extend(unseen);
        self.found.sort_by_key(|mention| mention.offset);
        self.found.dedup_by(|later, earlier| later.element == earlier.element && later.id == earlier.id);
        self.found
    }

    /// Where a series or a whole document names no point, any of its labels may be one, by a name that we do not know.
    fn may_name_its_point(&self, leaf: Element<'t>, text: &str) -> bool {
        let is_a_code = matches!(text.as_bytes(), [b'A'..=b'Z', b'0'..=b'9', b'0'..=b'9']);
        let is_a_time = text.contains(':') && text.starts_with(|first: char| first.is_ascii_digit());
        if is_a_code || is_a_time || ["resolution", "position"].contains(&leaf.name()) {
            return false;
        }
        let mut above = std::iter::successors(leaf.parent(), |element| element.parent()).take(2);
        self.points_named == 0 || above.any(|element| self.nameless_series.contains(&element.id))
    }
}

fn mention(id: &str, element: Element<'_>, offset: usize) -> Mention {
    Mention { id: id.into(), element: element.id, offset, is_copied: true, is_named_as_point: false }
}

fn spot_of(element: Element<'_>) -> NameInParent<'_> {
    (element.parent().map_or("", Element::name), element.name())
}

/// Such as `marketEvaluationPoint.mRID`, `meteringPoint`, or the `mRID` of a `MarketEvaluationPoint`.
fn is_named_as_point((parent, name): NameInParent<'_>) -> bool {
    let stem = ["mRID", "Identification", "ID", "Id", "id"].iter().find_map(|ending| name.strip_suffix(ending));
    let subject = match stem.map(|stem| stem.trim_end_matches(['.', '_'])) {
        Some("") => parent,
        Some(stem) => stem,
        None => name,
    };
    subject != "Point" && ["Point", "point", "PointDomainLocation", "Resource"].iter().any(|it| subject.ends_with(it))
}

/// These stand in every tenant's documents. A Dutch grid area even has a number like a point's.
fn names_a_party_or_an_area(leaf: Element<'_>) -> bool {
    let (parent, name) = spot_of(leaf);
    let subject = if ["mRID", "Identification"].contains(&name) { parent } else { name.trim_end_matches(".mRID") };
    ["Domain", "domain", "Area", "AreaUsedDomainLocation"].iter().any(|ending| subject.ends_with(ending))
        || ["sender", "Sender", "receiver", "Receiver"].iter().any(|start| subject.starts_with(start))
}

/// Eighteen digits in a row cover one of these chunks.
fn may_have_point_number(text: &str) -> bool {
    text.as_bytes().chunks_exact(POINT_DIGITS / 2).any(|chunk| chunk.iter().all(u8::is_ascii_digit))
}

/// Each run of exactly eighteen digits, but for the decimals of a number.
pub fn point_numbers(text: &str) -> impl Iterator<Item = &str> {
    let is_searched = may_have_point_number(text) && !(text.contains('.') && text.trim().parse::<f64>().is_ok());
    let searched = if is_searched { text } else { "" };
    searched.split(|c: char| !c.is_ascii_digit()).filter(|run| run.len() == POINT_DIGITS)
}

#[derive(Debug, Clone)]
pub struct Mention {
    pub id: DatasourceId,
    /// The element that holds it, in its text, an attribute or a comment.
    pub(super) element: NodeId,
    pub(crate) offset: usize,
    /// Whether a part would hold it, if it stands outside the series. No part holds such a comment.
    pub(crate) is_copied: bool,
    /// Its element says that it is a point, whether or not anyone has it.
    pub(crate) is_named_as_point: bool,
}

/// What a message type adds to the search. None of it narrows the search.
pub struct Hints<'a> {
    /// What its `datasource` has found.
    pub datasources: &'a [DatasourceId],
    pub value_element: &'a str,
    pub effective_at: Option<(&'a XPaths, &'a str)>,
    /// For a period's times that have no offset.
    pub series_calendar: Calendar,
    /// The same for effective times.
    pub effective_calendar: Calendar,
}
