//! A copy of a configuration folder to change.

use std::path::{Path, PathBuf};

use gridpost_config::{Compiled, Finding, Options, Purpose, compile};
use gridpost_runtime::ports::{Clock, SystemClock};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::hub::SampleHub;
use crate::pki::{Authority, Credential};
use crate::project_root;

pub struct Folder(TempDir);

pub fn copy_tree(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy_tree(&entry.path(), &to.join(entry.file_name()));
        } else {
            std::fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

impl Folder {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn copy_of(path: &str) -> Self {
        let folder = Self::empty();
        copy_tree(&project_root().join(path), folder.0.path());
        folder
    }

    pub fn example() -> Self {
        Self::copy_of("examples/config")
    }

    /// The example, pointed at a running hub and receiver, with a certificate for `enrx_org_004`.
    pub fn example_for(authority: &Authority, hub: &SampleHub, receiver_url: &str) -> Self {
        let folder = Self::example();
        folder.write("certs/hub-ca.crt", &authority.root);
        folder.write_credential("org4", &authority.issue("enrx_org_004"));
        folder.replace(
            "service.toml",
            "\"secretsmanager:example/enrx_org_004\"",
            "\"certs/org4.crt\"\nclient_key_path = \"certs/org4.key\"",
        );
        folder.point_at("connections/mmc.json", hub);
        folder.replace("receivers/billing.json", "http://127.0.0.1:8080", receiver_url);
        folder
    }

    pub fn point_at(&self, connection: &str, hub: &SampleHub) {
        self.replace(connection, "secretsmanager:example/hub-ca", "certs/hub-ca.crt");
        self.replace(connection, "https://localhost:8443", hub.url());
    }

    /// Puts a file in place of one of the examples' secrets.
    pub fn write_secret(&self, name: &str, credential: &Credential) {
        self.write(&format!("certs/{name}.pem"), credential.bundle());
        self.replace("service.toml", &format!("\"secretsmanager:example/{name}\""), &format!("\"certs/{name}.pem\""));
    }

    /// Adds another folder's namespaces, schedule and files.
    pub fn take_in(&self, other: &Self) {
        const SCHEDULES: &str = "schedules/schedule_config.json";
        let [own, theirs] = [self, other].map(|folder| folder.read("service.toml"));
        let [own, theirs] =
            [&own, &theirs].map(|text| text.split_once("ewx_namespaces = [").unwrap().1.split_once(']').unwrap());
        let blocks = &theirs.1[theirs.1.find("[namespaces.").unwrap()..];
        other.write("service.toml", format!("ewx_namespaces = [{}, {}]{}\n{blocks}", own.0, theirs.0, own.1));
        let schedules =
            |folder: &Self| serde_json::from_str::<Value>(&folder.read(SCHEDULES)).unwrap()["schedules"].take();
        let all = [schedules(self), schedules(other)].map(|it| it.as_array().unwrap().clone()).concat();
        other.set(SCHEDULES, "schedules", all.into());
        copy_tree(&other.path(""), &self.path(""));
    }

    /// Copies of the connection `mmc` and its schedule, each for another party.
    pub fn add_mailboxes(&self, count: usize, enabled: bool) {
        const SCHEDULES: &str = "schedules/schedule_config.json";
        let mut all = serde_json::from_str::<Value>(&self.read(SCHEDULES)).unwrap()["schedules"].take();
        for number in 0..count {
            let name = format!("mmc_{number}");
            let mut schedule = all[0].clone();
            let file = format!("connections/{name}.json");
            self.write(&file, self.read("connections/mmc.json"));
            self.set(&file, "receiver_ean", json!(format!("5{number:012}")));
            self.set(&file, "enabled", json!(enabled));
            schedule["id"] = json!(name);
            schedule["connection_id"] = json!(name);
            all.as_array_mut().unwrap().push(schedule);
        }
        self.set(SCHEDULES, "schedules", all);
    }

    /// For documents that are about something else than being good readings.
    /// Adds a connection, and a schedule of the same name by which `enrx_org_004` polls it.
    pub fn add_polled(&self, id: &str, connection: Value) {
        self.write(&format!("connections/{id}.json"), connection.to_string());
        let file = "schedules/schedule_config.json";
        let mut schedules = serde_json::from_str::<Value>(&self.read(file)).unwrap()["schedules"].take();
        let entry = serde_json::json!({ "namespace_id": "enrx_org_004" });
        let types = ["MeasurementSeriesNotification", "MeterNotice"];
        let schedule = serde_json::json!({
            "id": id, "connection_id": id, "every": "1m", "message_types": types, "namespaces": [entry],
        });
        schedules.as_array_mut().unwrap().push(schedule);
        self.set(file, "schedules", schedules);
    }

    pub fn without_rules(self) -> Self {
        self.remove_rules();
        self
    }

    pub fn remove_rules(&self) {
        self.remove_from_types("rules");
    }

    /// For a test that sends one document many times, or makes up its points and dates.
    pub fn allow_made_up_documents(&self) {
        self.change_types(|settings| {
            settings.shift_remove("identity");
            if let Some(Value::Array(rules)) = settings.get_mut("rules") {
                rules.retain(|rule| rule["check"] != "ean_check_digit" && rule["check"] != "not_future");
            }
        });
    }

    /// The types then keep nothing for an operator's questions.
    pub fn remove_questions(&self) {
        ["search", "expect"].into_iter().for_each(|key| self.remove_from_types(key));
    }

    fn remove_from_types(&self, key: &str) {
        self.change_types(|settings| drop(settings.shift_remove(key)));
    }

    fn change_types(&self, change: impl Fn(&mut serde_json::Map<String, Value>)) {
        for path in self.path("config_sets").read_dir().unwrap().map(|it| it.unwrap().path()) {
            let mut set: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
            for settings in set["message_types"].as_object_mut().unwrap().values_mut() {
                change(settings.as_object_mut().unwrap());
            }
            std::fs::write(path, format!("{set:#}")).unwrap();
        }
    }

    pub fn root(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    pub fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.path(file)).unwrap()
    }

    /// Returns the file's full path.
    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) -> String {
        std::fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        std::fs::write(self.path(file), content).unwrap();
        self.path(file).to_str().unwrap().to_owned()
    }

    pub fn remove(&self, file: &str) {
        std::fs::remove_file(self.path(file)).unwrap();
    }

    pub fn write_credential(&self, name: &str, credential: &Credential) {
        self.write(&format!("certs/{name}.crt"), &credential.chain);
        self.write(&format!("certs/{name}.key"), &credential.key);
    }

    pub fn replace(&self, file: &str, old: &str, new: &str) {
        assert!(self.read(file).contains(old), "{file} has no {old}");
        self.write(file, self.read(file).replace(old, new));
    }

    /// Sets the value at a `/`-separated path in a JSON file.
    pub fn set(&self, file: &str, path: &str, value: Value) {
        let mut document: Value = serde_json::from_str(&self.read(file)).unwrap();
        *path.split('/').fold(&mut document, |parent, key| match key.parse::<usize>() {
            Ok(index) => &mut parent[index],
            Err(_) => &mut parent[key],
        }) = value;
        self.write(file, format!("{document:#}"));
    }

    /// Makes these `(type, "receiver/interface")` the namespace's only routes.
    pub fn route(&self, namespace: &str, routes: &[(&str, &str)]) {
        let route = |(message_type, pair): &(&str, &str)| {
            let (receiver, interface) = pair.split_once('/').unwrap();
            json!({ "message_type": message_type, "receiver": receiver, "interface": interface })
        };
        self.write(
            &format!("routes/{namespace}.json"),
            json!({ "routes": routes.iter().map(route).collect::<Value>() }).to_string(),
        );
    }

    /// As `apply` would, with `PASSWORD` as the only environment variable.
    pub fn compile(&self) -> Result<Compiled, Vec<Finding>> {
        let environment = |name: &str| (name == "PASSWORD").then(|| "sesame".to_owned());
        compile(
            None,
            self.0.path(),
            &Options { purpose: Purpose::Apply, now: SystemClock.now(), environment: &environment },
        )
    }
}
