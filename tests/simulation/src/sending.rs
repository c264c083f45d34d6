//! Documents to a hub, and its verdicts. `a` and `b` send over one connection, which `a` polls.

use std::time::Duration;

use gridpost_config::{
    AnswerPaths, Auth, Channel, Config, DatahubSettings, HubTarget, Protocol, ProtocolName, Route, Schedule, SecretRef,
};
use gridpost_domain::{AnswerTerms, ElementName, Pair, Qos};

use crate::features::ExchangeSetting;
use crate::fixture::{add_note_type, is_note};
use crate::twin::exchange::NAME;

/// As in the fixture.
pub const EANS: [(&str, &str); 3] = [("a", "1000000000009"), ("b", "2000000000008"), ("c", "3000000000007")];
pub const WITHIN: Duration = Duration::from_secs(120);

pub fn pair() -> Pair {
    Pair { receiver: "one".parse().unwrap(), interface: "hub".parse().unwrap() }
}

impl ExchangeSetting {
    /// Leaves the exchange as the only hub.
    pub fn apply_to(self, config: &mut Config) {
        self.add_to(config, "Ordered");
        config.schedules.retain(|schedule| schedule.id == NAME);
        config.connections.retain(|id, _| id.as_str() == NAME);
    }

    /// Adds the exchange, and the types `Offer` and `Verdict`. It hands out notes too, with this root.
    pub(crate) fn add_to(self, config: &mut Config, root_of_notes: &str) {
        if !is_note(root_of_notes) {
            add_note_type(config, root_of_notes);
        }
        let mut connection = config.connections.values().next().unwrap().clone();
        let mut soap = connection.protocol.soap().unwrap().clone();
        soap.hub.url = format!("https://{NAME}").parse().unwrap();
        let url = soap.hub.url.clone();
        connection.max_lists_per_minute = 1000;
        connection.protocol = match self.protocol {
            ProtocolName::ListGet => Protocol::ListGet(soap),
            ProtocolName::MmcHub => Protocol::MmcHub(soap),
            ProtocolName::S3 | ProtocolName::Sftp => panic!("a folder takes no documents"),
            ProtocolName::Datahub => {
                let auth = Auth::Bearer { token: SecretRef::External("token".into()) };
                Protocol::Datahub(DatahubSettings { hub: soap.hub, categories: vec!["all".into()], auth })
            }
        };
        let terms = AnswerTerms { within: WITHIN, accepts_silence: self.accepts_silence };
        let id = NAME.parse().unwrap();
        let action = String::new();
        let target =
            HubTarget { connection: id, url, action, content_type: None, receiver_id: None, answer: Some(terms) };
        let message_types = ["Verdict", root_of_notes].map(|name| name.parse().unwrap()).to_vec();
        let first = config.schedules[0].clone();
        config.schedules.push(Schedule {
            id: NAME.to_owned(),
            connection: target.connection.clone(),
            message_types,
            ..first
        });
        config.connections.insert(target.connection.clone(), connection);
        let interfaces = &mut config.receivers.get_mut("one").unwrap().interfaces;
        let interface = gridpost_config::Interface { channel: Channel::Hub(target), ..interfaces["x"].clone() };
        interfaces.insert(pair().interface, interface);

        let types = &mut config.config_sets.get_mut("notes").unwrap().message_types;
        for root in ["Offer", "Verdict"] {
            let mut settings = types["Ordered"].clone();
            let version = &mut settings.versions[0];
            version.root = ElementName::from_braces(root);
            version.datasource = None;
            version.acknowledgement = None;
            if root == "Verdict" {
                let reference = Some("//reference".into());
                let reasons = Some("//Reason".into());
                version.answers =
                    Some(AnswerPaths { when: None, reference, accepted_when: "//code = 'A01'".into(), reasons });
                settings.qos = Qos::ExactlyOnce;
            }
            types.insert(root.parse().unwrap(), settings);
        }
        for namespace in config.namespaces.values_mut() {
            namespace.routes.push(Route { message_type: "Offer".parse().unwrap(), pair: pair(), when: None });
        }
    }
}

/// Its `value` tells it from all others, and the hub refuses one that begins with `bad`.
pub fn offer(name: &str, value: &str) -> String {
    format!(
        "<Offer><mRID>{name}</mRID><Source></Source><queue>p</queue><value>{value}</value><Series><mRID>of {value}</mRID></Series></Offer>"
    )
}
