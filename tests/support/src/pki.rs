//! Certificates, made at run time so that no private key is ever committed.

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};

/// The name under which functions in containers reach the sample servers.
pub const RELAY_NAME: &str = "gridpost-relay";

#[derive(Clone)]
pub struct Credential {
    /// PEM, leaf first.
    pub chain: String,
    /// PKCS#8 PEM.
    pub key: String,
}

impl Credential {
    pub fn bundle(&self) -> String {
        format!("{}{}", self.chain, self.key)
    }

    pub fn identity(&self) -> gridpost_keys::Identity {
        gridpost_keys::Identity::read(self.chain.as_bytes(), self.key.as_bytes(), None).unwrap()
    }
}

/// A root with an intermediate that issues everything.
pub struct Authority {
    pub root: String,
    intermediate: String,
    issuer: Issuer<'static, KeyPair>,
}

fn parameters(name: &str, is_ca: IsCa) -> CertificateParams {
    let mut parameters = CertificateParams::new(["localhost", "127.0.0.1", RELAY_NAME].map(str::to_owned)).unwrap();
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters.is_ca = is_ca;
    parameters
}

impl Authority {
    pub fn new(name: &str) -> Self {
        let authority =
            |name: &str| (parameters(name, IsCa::Ca(BasicConstraints::Unconstrained)), KeyPair::generate().unwrap());
        let (root, root_key) = authority(name);
        let (middle, middle_key) = authority(&format!("{name} issuing"));
        let root_pem = root.self_signed(&root_key).unwrap().pem();
        let intermediate = middle.signed_by(&middle_key, &Issuer::new(root, root_key)).unwrap().pem();
        Self { root: root_pem, intermediate, issuer: Issuer::new(middle, middle_key) }
    }

    pub fn issue(&self, name: &str) -> Credential {
        self.sign(parameters(name, IsCa::ExplicitNoCa), KeyPair::generate().unwrap())
    }

    pub fn issue_rsa(&self, name: &str) -> Credential {
        self.sign(parameters(name, IsCa::ExplicitNoCa), KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap())
    }

    pub fn issue_expiring(&self, name: &str, date: jiff::civil::Date) -> Credential {
        let mut parameters = parameters(name, IsCa::ExplicitNoCa);
        parameters.not_after = rcgen::date_time_ymd(date.year().into(), date.month() as u8, date.day() as u8);
        self.sign(parameters, KeyPair::generate().unwrap())
    }

    fn sign(&self, parameters: CertificateParams, key: KeyPair) -> Credential {
        let leaf = parameters.signed_by(&key, &self.issuer).unwrap().pem();
        Credential { chain: format!("{leaf}{}", self.intermediate), key: key.serialize_pem() }
    }
}
