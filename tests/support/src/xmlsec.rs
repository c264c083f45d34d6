//! `xmlsec1`, as an independent signer and verifier.

use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::folder::Folder;
use crate::pki::Credential;
use crate::process::Ran;

fn run(arguments: &str, text: &str, credential: &Credential) -> Ran {
    let folder = Folder::empty();
    folder.write_credential("a", credential);
    folder.write("in.xml", text);
    let mut command = Command::new("xmlsec1");
    Ran::of(command.current_dir(folder.root()).args(arguments.split(' ')).args(["--id-attr:Id", "Body", "in.xml"]))
}

pub fn verifies(envelope: &str, signer: &Credential) -> bool {
    run("--verify --pubkey-cert-pem certs/a.crt", envelope, signer).code == 0
}

/// An envelope in the hub's shape, with this `InclusiveNamespaces` list.
pub fn sign(body: &str, prefixes: &str, signer: &Credential) -> String {
    let identifier = STANDARD.encode(signer.identity().leaf().key_identifier.as_ref().unwrap());
    let template = include_str!("../../fixtures/unsigned-envelope.xml");
    let template =
        template.replace("{prefixes}", prefixes).replace("{identifier}", &identifier).replace("{body}", body);
    run("--sign --privkey-pem certs/a.key", &template, signer).expect(0).stdout
}
