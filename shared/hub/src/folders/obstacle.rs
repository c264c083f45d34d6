//! Why a file cannot be taken.

use gridpost_domain::limits::MAX_MESSAGE_BYTES;
use gridpost_domain::{Code, Problem, digest_parts, without_values};
use gridpost_runtime::ports::{CallError, Failure, ListedFile};

#[derive(Debug, Clone)]
pub(super) enum Obstacle {
    Changing,
    /// With the name of the marker that it lacks.
    Unmarked(String),
    TooLarge,
    Unreadable(CallError),
    /// It has been read, and is neither a document nor an archive that can be unpacked.
    Unusable(Problem),
}

/// Also that of [`Obstacle::Unusable`], which is thus known without reading the file again.
pub(super) fn digest_of_version(file: &ListedFile) -> String {
    digest_parts(&[&file.version])[..16].to_owned()
}

impl Obstacle {
    /// The same for as long as a stand-in says what is so.
    pub fn digest(&self, file: &ListedFile) -> String {
        match self {
            Self::Changing => "changing".to_owned(),
            Self::Unmarked(_) => "unmarked".to_owned(),
            Self::TooLarge => "too large".to_owned(),
            Self::Unreadable(error) if error.failure == Failure::Permanent => "denied".to_owned(),
            Self::Unreadable(_) => "unreadable".to_owned(),
            Self::Unusable(_) => digest_of_version(file),
        }
    }

    /// `may_be_unfinished` says that nothing has told us that the file is whole.
    pub fn problem(&self, may_be_unfinished: bool) -> Problem {
        let (code, reason) = match self {
            Self::Changing => (Code::FileNotReady, "it is still being written".to_owned()),
            Self::Unmarked(marker) => (Code::FileNotReady, format!("its marker {marker} is not there")),
            Self::TooLarge => {
                (Code::TooLarge, format!("it is larger than the limit of {} MiB", MAX_MESSAGE_BYTES >> 20))
            }
            Self::Unreadable(error) if error.failure == Failure::Permanent => (Code::FetchFailed, error.detail.clone()),
            Self::Unreadable(error) => (Code::FileNotReady, error.detail.clone()),
            // No erasure by point would find a value that is quoted here.
            Self::Unusable(problem) if problem.code == Code::NotWellFormed && may_be_unfinished => {
                (Code::FileNotReady, format!("it may be half written: {}", without_values(&problem.detail)))
            }
            Self::Unusable(problem) if problem.code == Code::NotWellFormed => {
                (problem.code, without_values(&problem.detail))
            }
            Self::Unusable(problem) => (problem.code, problem.detail.clone()),
        };
        Problem::new(code, format!("the file stays in its folder: {reason}"))
    }
}
