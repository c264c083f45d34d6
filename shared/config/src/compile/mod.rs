//! Reads a configuration folder. It goes on after a problem, so that one run reports them all.

mod auth;
mod cases;
mod channels;
mod collecting;
mod config_sets;
mod connections;
mod context;
mod credentials;
mod datasources;
mod environment;
mod folder;
mod folder_connections;
mod formats;
mod json;
mod library;
mod lookups;
mod paths;
mod proxy;
mod questions;
mod receivers;
mod routes;
mod rules;
mod schedules;
mod schemas;
mod sending;
mod service;
mod settings;
mod shape;
mod source;
mod time_zones;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use gridpost_domain::{DatasourceId, NamespaceId, Tenure, sha256_hex};
use secrecy::SecretString;

pub use self::cases::TestCase;
use self::context::{Context, intact};
pub use self::context::{Options, Purpose};
use self::folder::Folder;
use self::service::Service;
pub use self::source::FolderSource;
use crate::report::Report;
use crate::{Config, Finding, Severity};

#[derive(Default)]
pub struct Compiled {
    pub config: Config,
    /// Schema files by SHA-256.
    pub files: BTreeMap<String, Arc<[u8]>>,
    /// The values of the managed secrets.
    pub secrets: BTreeMap<String, SecretString>,
    /// For the namespaces whose datasources the folder gives.
    pub datasources: BTreeMap<NamespaceId, BTreeSet<DatasourceId>>,
    /// Those of them that have dates. The others count for all time.
    pub dates: BTreeMap<NamespaceId, BTreeMap<DatasourceId, Tenure>>,
    pub warnings: Vec<Finding>,
    pub source: FolderSource,
}

/// The JSON Schema of each kind of file, for editors.
pub fn json_schemas() -> [(&'static str, serde_json::Value); 6] {
    [
        ("service", shape::published::<service::ServiceFile>()),
        ("config_set", shape::published::<config_sets::ConfigSetFile>()),
        ("connection", shape::published::<connections::ConnectionFile>()),
        ("schedules", shape::published::<schedules::SchedulesFile>()),
        ("routes", shape::published::<routes::RoutesFile>()),
        ("receiver", shape::published::<receivers::ReceiverFile>()),
    ]
}

/// Fails with every finding, errors first, if any of them is an error.
///
/// `environment` picks the values of `environments/<environment>.toml`.
pub fn compile(environment: Option<&str>, root: &Path, options: &Options<'_>) -> Result<Compiled, Vec<Finding>> {
    let report = Report::default();
    let compiled = read_folder(environment, root, options, &report);
    let findings = report.into_findings();
    match compiled {
        Some(compiled) if findings.iter().all(|finding| finding.severity == Severity::Warning) => {
            Ok(Compiled { warnings: findings, ..compiled })
        }
        _ => Err(findings),
    }
}

fn read_folder(environment: Option<&str>, root: &Path, options: &Options<'_>, report: &Report) -> Option<Compiled> {
    if !root.is_dir() {
        let place = report.file(&root.display().to_string());
        return place.refuse("there is no such folder", "name the folder with service.toml, or run `gridpost init`");
    }
    let mut folder = Folder::new(root, report);
    folder.pick_environment(environment)?;
    let context = Context { folder, options, secrets: RefCell::default(), schemas: RefCell::default() };
    let mut config_sets = config_sets::read_all(&context);
    let connections = connections::read_all(&context);
    let receivers = receivers::read_all(&context, &connections);
    let Service { mut namespaces, without_datasources, tuning, time_zone, valid_to_is_included } =
        service::read(&context, &config_sets)?;
    let time_zone = time_zones::inherit(time_zone, &mut config_sets);
    routes::read_all(&context, &mut namespaces, &config_sets, &receivers);
    let schedules = schedules::read(&context, &namespaces, &connections, &config_sets);
    let datasource_files = datasources::find(&context, &mut namespaces);

    let receivers = receivers.into_iter().filter_map(|(id, receiver)| Some((id, receiver?.model))).collect();
    let library = library::read(&context, &receivers);

    let mut files = BTreeMap::new();
    let mut schemas = BTreeMap::new();
    for (entry, schema) in
        intact(context.schemas.borrow().iter().map(|(entry, it)| (entry.clone(), it.as_ref())).collect())
    {
        let mut digests = BTreeMap::new();
        for (path, bytes) in schema.files() {
            digests.insert(path.clone(), sha256_hex(bytes));
            files.insert(sha256_hex(bytes), bytes.clone());
        }
        schemas.insert(entry, digests);
    }
    let config = Config {
        namespaces: intact(namespaces),
        connections: intact(connections),
        schedules,
        config_sets: config_sets.into_iter().filter_map(|(name, set)| Some((name, set?.into_model()))).collect(),
        receivers,
        schemas,
        tuning,
        time_zone,
        valid_to_is_included,
        library,
    };
    sending::review(&context, &config);
    paths::review_templates(&context, &config);
    let (datasources, dates) = datasources::read_all(&context, &config, &datasource_files, &without_datasources);
    let environment = environment.map(str::to_owned);
    let stack = context.folder.environment.stack();
    let source = FolderSource { files: source::files(&context), environment, stack };
    let secrets = context.secrets.into_inner();
    Some(Compiled { config, files, secrets, datasources, dates, warnings: Vec::new(), source })
}
