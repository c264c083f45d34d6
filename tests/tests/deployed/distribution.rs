//! What `make dist` packs, with this build's programs in place of the optimised ones.

use std::os::unix::fs::symlink;
use std::process::Command;

use gridpost_support::folder::Folder;
use gridpost_support::process::{Ran, executable};
use gridpost_support::project_root;

fn unpacked_archive() -> Folder {
    let archive = Folder::empty();
    let mut fill = Command::new(project_root().join("scripts/fill-archive"));
    fill.arg(archive.root()).arg(executable("demo").parent().unwrap()).arg("x86_64");
    Ran::of(&mut fill).expect(0);
    archive
}

#[test]
fn the_archives_template_lacks_only_how_to_build_the_functions() {
    let how_to_build =
        "    Metadata:\n      BuildMethod: rust-cargolambda\n      BuildProperties: { Binary: gridpost-functions }\n";
    let original = std::fs::read_to_string(project_root().join("template.yaml")).unwrap();
    let packed = unpacked_archive().read("template.yaml");
    assert!(!packed.contains("BuildMethod"));
    assert_eq!(packed, original.replace(how_to_build, ""));
}

#[test]
fn the_demo_runs_from_the_archive() {
    let archive = unpacked_archive();
    // The tools are installed already, so `make` is told to skip that step.
    std::fs::create_dir(archive.path(".tools")).unwrap();
    for tools in [".tools/sam", ".tools/emulator"] {
        symlink(project_root().join(tools), archive.path(tools)).unwrap();
    }
    let mut make = Command::new("make");
    make.args(["--assume-old=build", "demo"]).current_dir(archive.root());
    make.env_clear().env("PATH", std::env::var("PATH").unwrap());
    let said = Ran::of(&mut make).expect(0).stdout;
    assert!(said.contains("The hub, the receivers and S3 all hold what they should."), "{said}");
}
