//! Gathers what the interfaces' templates share, and finds what they name and the folder lacks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gridpost_domain::{ReceiverId, decode_text};
use gridpost_template::{Escaping, Library, Reference, Template, references};
use jiff::tz::TimeZone;
use minijinja::ErrorKind;

use super::context::{Context, intact};
use super::lookups;
use crate::Format;
use crate::model::Receiver;
use crate::report::{Location, suggest};

const OWN_FILTERS: [&str; 6] = ["local", "lookup", "sum", "xml", "xpath", "xpath_all"];

pub(super) fn read(context: &Context<'_>, receivers: &BTreeMap<ReceiverId, Receiver>) -> Library {
    let mut unreviewed = Vec::new();
    for (id, receiver) in receivers {
        for (name, interface) in &receiver.interfaces {
            if let Format::Template { path, source, .. } = &interface.format {
                unreviewed.push((context.folder.place(path), source));
            }
            let entry = context.folder.place(&format!("receivers/{id}.json")).key("interfaces").key(name.as_str());
            unreviewed.extend(interface.file_name.iter().map(|source| (entry.key("file_name"), source)));
        }
    }
    let names_file = |source| references(source).iter().any(|(_, it)| matches!(it, Reference::File(_)));
    let files = if unreviewed.iter().any(|(_, source)| names_file(source)) {
        context.folder.files_below("templates")
    } else {
        Vec::new()
    };
    let read_file = |path: String| {
        let bytes = context.folder.library_file(&path, &context.folder.place(&path))?;
        Some((path.strip_prefix("templates/")?.to_owned(), decode_text(&bytes).replace("\r\n", "\n")))
    };
    let tables = lookups::read_all(context);
    let table_names = Vec::from_iter(tables.keys().cloned());
    let library = Library {
        templates: Arc::new(files.into_iter().filter_map(read_file).collect()),
        tables: intact(tables).into(),
    };

    let mut reviewed = BTreeSet::new();
    while let Some((place, source)) = unreviewed.pop() {
        for (name, source) in review(source, &place, &library, &table_names) {
            let path = format!("templates/{name}");
            unreviewed.extend(reviewed.insert(name).then(|| (context.folder.place(&path), source)));
        }
    }
    library.clone()
}

/// Returns the files that it names.
fn review<'l>(
    source: &str,
    place: &Location<'_>,
    library: &'l Library,
    tables: &[String],
) -> Vec<(&'l String, &'l String)> {
    let mut template = match Template::parse("", source, Escaping::Text) {
        Ok(template) => template.with(library, TimeZone::UTC),
        Err(error) => {
            place.key(&format!("line {}", error.line)).error(error.reason, "correct the template");
            return Vec::new();
        }
    };
    let mut state = template.environment().empty_state();
    let mut files = Vec::new();
    for (line, reference) in references(source) {
        let (problem, remedy) = match reference {
            Reference::Filter(name)
                if state.apply_filter(name, &[]).is_err_and(|it| it.kind() == ErrorKind::UnknownFilter) =>
            {
                (format!("there is no filter `{name}`"), suggest(name, OWN_FILTERS, "use one of MiniJinja's"))
            }
            Reference::Test(name)
                if state.perform_test(name, &[]).is_err_and(|it| it.kind() == ErrorKind::UnknownTest) =>
            {
                (format!("there is no test `{name}`"), "use one of MiniJinja's".to_owned())
            }
            Reference::Table(name) if !tables.iter().any(|table| table == name) => {
                let remedy = suggest(name, tables.iter().map(String::as_str), &format!("add lookups/{name}.csv"));
                (format!("there is no value table `{name}`"), remedy)
            }
            Reference::File(Some(name)) if library.template(name).is_none() => {
                let remedy = suggest(name, library.templates.keys().map(String::as_str), "add it to templates/");
                (format!("there is no file `{name}` in templates/"), remedy)
            }
            Reference::File(Some(name)) => {
                files.extend(library.template(name));
                continue;
            }
            _ => continue,
        };
        place.key(&format!("line {line}")).error(problem, remedy);
    }
    files
}
