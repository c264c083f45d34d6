//! The ids by which an answer names what we sent.

use std::collections::{BTreeMap, BTreeSet};

use gridpost_domain::limits::{MAX_NAMED_SERIES, MAX_REPEATED_BYTES};
use gridpost_domain::{Code, Interval, Problem, Quoted};
use gridpost_xml::outline::{local_name, resolve};
use gridpost_xml::{Element, Tree, XPaths};
use quick_xml::Reader;
use quick_xml::events::Event;

use crate::Excerpts;
use crate::subjects::branches_to;

pub struct Quote {
    pub id: String,
    pub of: Quoted,
    /// Where an answer quotes several ids: the answer without what it says of the others.
    pub excerpt: Option<String>,
}

/// Each id once.
pub fn quotes_at(tree: &Tree<'_>, xpaths: &XPaths, expression: &str) -> Result<Vec<Quote>, Problem> {
    let found = xpaths.located_values(tree, expression);
    let found = found.map_err(|error| Problem::new(Code::BadConfiguration, error.to_string()))?;
    let mut nodes = Vec::new();
    let mut by_id = BTreeMap::<&str, Vec<Element<'_>>>::new();
    for (position, text) in found.iter().filter(|(_, text)| !text.trim().is_empty()) {
        let node = position.map_or(tree.root(), |position| Element { tree, id: position.node_id() });
        let element = if node.name().is_empty() { node.parent().unwrap_or(tree.root()) } else { node };
        nodes.push(element.id);
        by_id.entry(text.trim()).or_default().push(element);
    }
    let branches = branches_to(tree, &nodes).into_iter().map(|id| Element { tree, id });
    let branches = Vec::from_iter(branches.filter(|branch| by_id.len() > 1 && branch.parent().is_some()));
    let excerpts = (!branches.is_empty()).then(|| Excerpts::of_elements(tree, branches));
    if by_id.len() * excerpts.as_ref().map_or(0, Excerpts::frame_bytes) > MAX_REPEATED_BYTES {
        return Err(Problem::new(Code::TooManyParts, format!("it quotes {} ids, which is too many", by_id.len())));
    }
    let quote = |(id, elements): (&str, Vec<Element<'_>>)| {
        let excerpt = excerpts.as_ref().and_then(|excerpts| {
            let own = BTreeSet::from_iter(elements.iter().filter_map(|element| excerpts.series_around(*element)));
            excerpts.write(own.into_iter().map(|index| (index, Interval::ALWAYS))).ok()
        });
        Quote { id: id.to_owned(), of: kind_of(elements[0]), excerpt }
    };
    Ok(by_id.into_iter().map(quote).collect())
}

/// By the name of its element or, for a bare `mRID`, of the one around that.
fn kind_of(element: Element<'_>) -> Quoted {
    let holder = element.parent().filter(|holder| element.name() == "mRID" && holder.parent().is_some());
    let name = holder.unwrap_or(element).name().to_lowercase();
    if ["series", "transaction", "activityrecord"].iter().any(|word| name.contains(word)) {
        Quoted::Series
    } else if name.contains("document") {
        Quoted::Document
    } else {
        Quoted::Either
    }
}

/// The `mRID` of each series or record, up to the limit. It builds no tree, since the document may be large.
pub fn series_ids_in(element: &str) -> BTreeSet<String> {
    let mut reader = Reader::from_str(element);
    let mut ids = BTreeSet::new();
    let mut are_series = Vec::new();
    let mut id = None::<String>;
    while ids.len() < MAX_NAMED_SERIES {
        match reader.read_event() {
            Ok(Event::Start(tag)) => {
                let name = local_name(&tag);
                id = (name == "mRID" && are_series.last() == Some(&true)).then(String::new);
                are_series.push(name.ends_with("Series") || name == "MktActivityRecord");
            }
            Ok(Event::Text(text)) => id.iter_mut().for_each(|id| id.push_str(&text)),
            Ok(Event::CData(text)) => id.iter_mut().for_each(|id| id.push_str(&text)),
            Ok(Event::GeneralRef(reference)) => id.iter_mut().for_each(|id| id.push_str(&resolve(&reference))),
            Ok(Event::End(_)) => {
                ids.extend(id.take().map(|id| id.trim().to_owned()));
                are_series.pop();
            }
            Ok(Event::Eof) | Err(_) => break,
            Ok(_) => {}
        }
    }
    ids
}
