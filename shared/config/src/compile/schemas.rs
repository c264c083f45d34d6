use gridpost_xml::Schema;

use super::context::Context;
use crate::report::Location;

/// Compiles an XSD into the context, once, and returns the path under which it lies there.
pub(super) fn read(context: &Context<'_>, path: &str, place: &Location<'_>) -> String {
    let path = path.replace('\\', "/").trim_start_matches("./").to_owned();
    context.schemas.borrow_mut().entry(path.clone()).or_insert_with(|| {
        context.folder.bytes(&path, place)?;
        let folder = context.folder.root().to_owned();
        let remedy = "correct the schema; keep all that it imports in the folder, under relative locations";
        Schema::compile(&path, move |file| std::fs::read(folder.join(file)).ok().map(Into::into))
            .map_err(|error| place.error(format!("{path} does not compile: {error}"), remedy))
            .ok()
    });
    path
}
