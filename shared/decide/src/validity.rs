//! Judges each series on its own, for a bundle whose sender cannot be told to send it again.

use std::collections::BTreeMap;
use std::rc::Rc;

use gridpost_config::TypeMatch;
use gridpost_domain::limits::MAX_REPEATED_BYTES;
use gridpost_domain::{Code, Interval, Problem};
use gridpost_market::{Excerpts, SeriesOptions, check_series};
use gridpost_xml::{Payload, Schema, Tree, Unwrapped};

use crate::case::Case;
use crate::outcome::Stop;

/// By the index of each series that is invalid.
pub(crate) type SeriesFaults = BTreeMap<usize, Problem>;

pub(crate) struct Validity<'a> {
    pub schema: &'a Schema,
    pub series: Option<SeriesOptions<'a>>,
}

impl Validity<'_> {
    /// Empty for a valid document, and for one in which no series is valid. Either is then judged as a whole.
    pub fn faults_in(&self, tree: &Tree<'_>, excerpts: &Excerpts<'_>) -> SeriesFaults {
        let mut faults = SeriesFaults::new();
        if self.check(tree).is_ok() || excerpts.count() * excerpts.frame_bytes() > MAX_REPEATED_BYTES {
            return faults;
        }
        for index in 0..excerpts.count() {
            if let Err(problem) = self.check_alone(excerpts, index) {
                faults.insert(index, problem);
            }
        }
        if faults.len() == excerpts.count() {
            faults.clear();
        }
        faults
    }

    fn check_alone(&self, excerpts: &Excerpts<'_>, index: usize) -> Result<(), Problem> {
        let file = excerpts.write([(index, Interval::ALWAYS)]);
        let file = file.map_err(|reason| Problem::new(Code::InvalidSeries, reason))?;
        let document = Unwrapped::of(Payload::new(file.as_bytes()))?;
        self.check(&document.parse()?)
    }

    fn check(&self, tree: &Tree<'_>) -> Result<(), Problem> {
        self.schema.validate(tree)?;
        match &self.series {
            Some(options) => check_series(tree, options),
            None => Ok(()),
        }
    }
}

impl Case<'_> {
    pub(crate) async fn schema_of(&self, found: TypeMatch<'_>) -> Result<Rc<Schema>, Stop> {
        let path = &found.version.schema;
        let schema = self.lookups.schema(path).await?;
        schema.map_err(|error| Stop::Fail(Problem::new(Code::BadConfiguration, format!("{path}: {error}"))))
    }
}
