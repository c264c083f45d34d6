use std::process::Command;

use gridpost_keys::{Identity, read_chain};
use gridpost_runtime::ports::{Clock, SystemClock};
use gridpost_support::folder::Folder;
use gridpost_support::pki::{Authority, Credential};
use gridpost_support::process::Ran;
use jiff::ToSpan;
use secrecy::ExposeSecret;

fn folder_with(credential: &Credential, lines: &str) -> Folder {
    let folder = Folder::example();
    folder.write_credential("a", credential);
    folder.replace("service.toml", "client_cert_path = \"secretsmanager:example/enrx_org_004\"", lines);
    folder
}

const PAIR: &str = "client_cert_path = 'certs/a.crt'\nclient_key_path = 'certs/a.key'";

#[test]
fn every_form_that_openssl_writes_gives_the_same_identity() {
    let authority = Authority::new("CA");
    let conversions = [
        "pkey -in a.key",
        "pkey -in a.key -outform DER",
        "pkey -in a.key -traditional",
        "pkey -in a.key -traditional -aes256 -passout pass:sesame",
        "pkey -in a.key -traditional -des3 -passout pass:sesame",
        "pkcs8 -topk8 -in a.key -passout pass:sesame",
        "pkcs12 -export -inkey a.key -in a.crt -passout pass:sesame",
        "pkcs12 -export -inkey a.key -in a.crt -passout pass:sesame -certpbe PBE-SHA1-3DES -keypbe PBE-SHA1-3DES -macalg sha1",
    ];
    for credential in [authority.issue("party"), authority.issue_rsa("party")] {
        for conversion in conversions {
            let lines = if conversion.starts_with("pkcs12") {
                "client_cert_path = 'certs/out'"
            } else {
                &PAIR.replace("a.key", "out")
            };
            let folder = folder_with(&credential, &format!("{lines}\nkey_password_env = 'PASSWORD'"));
            let mut openssl = Command::new("openssl");
            Ran::of(openssl.current_dir(folder.path("certs")).args(conversion.split(' ')).args(["-out", "out"]))
                .expect(0);

            let compiled = folder.compile().unwrap_or_else(|findings| panic!("{conversion}: {findings:?}"));
            let stored = compiled.secrets["hub/enrx_org_004/tls"].expose_secret().as_bytes();
            assert_eq!(Identity::read(stored, stored, None).unwrap().leaf(), credential.identity().leaf());
            assert_eq!(read_chain(stored, None), read_chain(credential.chain.as_bytes(), None), "{conversion}");
            assert!(!serde_json::to_string(&compiled.config).unwrap().contains("PRIVATE KEY"));
        }
    }
}

#[test]
fn check_catches_a_foreign_key_and_a_certificate_that_has_expired_or_soon_will() {
    let authority = Authority::new("CA");
    let today = SystemClock.now().to_zoned(jiff::tz::TimeZone::UTC).date();
    let cases = [
        (Credential { key: authority.issue("other").key, ..authority.issue("party") }, "error", "does not match"),
        (Credential { key: "nothing".into(), ..authority.issue("party") }, "error", "no private key"),
        (authority.issue_expiring("party", today - 1.day()), "error", "expired on"),
        (authority.issue_expiring("party", today + 20.days()), "warning", "expires on"),
    ];
    for (credential, severity, cause) in cases {
        let said = gridpost_support::command::gridpost(&["check", folder_with(&credential, PAIR).root()])
            .expect(2 * i32::from(severity == "error"))
            .stdout;
        assert!(said.lines().any(|line| line.starts_with(severity) && line.contains(cause)), "{said}");
        assert!(credential.key.lines().all(|line| !said.contains(line)));
    }
}
