//! Archives, as `gridpost route` reads them.

use std::io::{Cursor, Write};
use std::process::Command;

use gridpost_simulation::archives::{as_get_response, gzip_of, zip_of};
use gridpost_support::command::route_with;
use gridpost_support::documents::notice;
use gridpost_support::folder::Folder;
use gridpost_support::process::{Ran, executable};
use gridpost_xml::soap::envelope;
use serde_json::{Value, json};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

const MIB: usize = 1024 * 1024;
/// Places in a record of a zip's directory.
const FLAGS: usize = 8;
const METHOD: usize = 10;
const UNPACKED_SIZE: usize = 24;

/// The name and the text of each notice that is routed.
fn routed(folder: &Folder, archive: impl AsRef<[u8]>) -> Vec<(String, String)> {
    let lines = route_with(folder, archive, &["--json"]).expect(0).lines();
    assert_eq!(lines[0]["outcome"], "unpacked");
    let name_and_text = |line: &Value| {
        let name = line["file"].as_str().unwrap().split_once("message.xml/").unwrap().1;
        (name.to_owned(), line["record"]["fields"]["text"].as_str().unwrap().to_owned())
    };
    lines[1..].iter().map(name_and_text).collect()
}

fn notices(names: &[&str]) -> Vec<u8> {
    zip_of(names.iter().map(|name| (name, notice("n", name))))
}

fn as_their_own_texts(names: &[&str]) -> Vec<(String, String)> {
    names.iter().map(|name| (name.to_string(), name.to_string())).collect()
}

/// Changes each record of its directory.
fn patched(mut zip: Vec<u8>, place: usize, bytes: &[u8]) -> Vec<u8> {
    for start in Vec::from_iter(memchr::memmem::find_iter(&zip, b"PK\x01\x02")) {
        zip[start + place..][..bytes.len()].copy_from_slice(bytes);
    }
    zip
}

fn copies_of_spaces(count: usize, size: usize) -> Vec<u8> {
    let mut original = ZipArchive::new(Cursor::new(zip_of([("0", vec![b' '; size])]))).unwrap();
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for number in 0..count {
        zip.raw_copy_file_rename(original.by_index_raw(0).unwrap(), format!("{number}.xml")).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[test]
fn its_files_go_in_the_order_of_their_names_without_what_a_desktop_adds() {
    let names = ["b/2.xml", "__MACOSX/b/._2.xml", "b/", "é 1.xml", "b/.DS_Store", "a.xml", "b\\Thumbs.db"];
    assert_eq!(routed(&Folder::example(), notices(&names)), as_their_own_texts(&["a.xml", "b/2.xml", "é 1.xml"]));
}

#[test]
fn each_way_of_packing_gives_the_same_document() {
    let folder = Folder::example();
    let document = notice("n", "café");
    let zip = zip_of([("n.xml", &document)]);
    let mut streamed = ZipWriter::new_stream(Vec::new());
    streamed.start_file("n.xml", SimpleFileOptions::default().large_file(true)).unwrap();
    streamed.write_all(document.as_bytes()).unwrap();
    let mut stored = ZipWriter::new(Cursor::new(Vec::new()));
    stored.start_file("n.xml", SimpleFileOptions::default().compression_method(CompressionMethod::Stored)).unwrap();
    stored.write_all(document.as_bytes()).unwrap();
    let (first_half, second_half) = document.as_bytes().split_at(100);
    let base64 = as_get_response(&zip);
    let in_lines = format!("{}\r\n  {}", &base64[..98], &base64[98..]);
    for packed in [
        streamed.finish().unwrap().into_inner(),
        stored.finish().unwrap().into_inner(),
        gzip_of(&document),
        [gzip_of(first_half), gzip_of(second_half)].concat(),
        envelope("", &base64).into(),
        envelope("", &in_lines).into(),
        envelope("", &as_get_response(&gzip_of(&document))).into(),
    ] {
        let texts = Vec::from_iter(routed(&folder, packed).into_iter().map(|(_, text)| text));
        assert_eq!(texts, ["café"]);
    }
}

#[test]
fn a_name_in_it_is_never_a_path() {
    let folder = Folder::example();
    let outside = Folder::empty();
    let absolute = outside.write("kept.xml", "mine");
    let names = ["../service.toml", &absolute, "service.toml"];
    let before = folder.read("service.toml");
    assert_eq!(routed(&folder, notices(&names)), as_their_own_texts(&names));
    assert_eq!((outside.read("kept.xml"), folder.read("service.toml")), ("mine".to_owned(), before));

    let said = route_with(&folder, zip_of([("a\u{1b}[2J.xml", notice("n", ""))]), &[]).expect(0).stdout;
    assert!(said.contains("[2J.xml") && !said.contains('\u{1b}'), "{said}");
}

#[test]
fn each_that_cannot_be_unpacked_says_why() {
    let folder = Folder::example();
    let good = notices(&["1.xml", "2.xml"]);
    let mut flipped = good.clone();
    flipped[200] ^= 1;
    let mut twins = good.clone();
    for start in Vec::from_iter(memchr::memmem::find_iter(&good, b"2.xml")) {
        twins[start] = b'1';
    }
    let tar = [&[0; 257][..], b"ustar", &[0; 762]].concat();
    for (archive, code, words) in [
        (patched(good.clone(), FLAGS, &[1]), "bad_archive", "1.xml is encrypted"),
        (patched(good.clone(), METHOD, &[12]), "bad_archive", "pack it with Deflate"),
        (zip_of([("inner.zip", &good)]), "bad_archive", "inner.zip is an archive too"),
        (gzip_of(&good), "bad_archive", "is an archive too"),
        (gzip_of(tar), "bad_archive", "is an archive too"),
        (zip_of([("empty/", "")]), "bad_archive", "it holds no file"),
        (twins, "bad_archive", "the same name"),
        (good[..good.len() - 30].to_vec(), "not_well_formed", "cut off"),
        (gzip_of(notice("n", ""))[..100].to_vec(), "not_well_formed", "cut off"),
        (flipped, "not_well_formed", "damaged"),
    ] {
        let lines = route_with(&folder, archive, &["--json"]).expect(1).lines();
        assert_eq!((lines.len(), &lines[0]["code"]), (1, &json!(code)), "{words}: {lines:?}");
        assert!(lines[0]["detail"].as_str().unwrap().contains(words), "{words}: {lines:?}");
    }
}

#[test]
fn one_past_a_limit_is_refused_in_less_memory_than_one_of_its_files_takes() {
    let folder = Folder::example();
    let understated = |zip| patched(zip, UNPACKED_SIZE, &1000_u32.to_le_bytes());
    let one_too_large = copies_of_spaces(1, 64 * MIB + 1);
    let too_large_together = copies_of_spaces(100, 60 * MIB);
    for (archive, words) in [
        (gzip_of(vec![b' '; MIB]).repeat(300), "larger than the limit of 64 MiB"),
        (one_too_large.clone(), "0.xml in the archive is larger than the limit of 64 MiB"),
        (understated(one_too_large), "0.xml"),
        (copies_of_spaces(20, 60 * MIB), "1024 MiB together"),
        (understated(too_large_together), "archive"),
        (copies_of_spaces(10_001, 1), "more than 10000 files"),
        (copies_of_spaces(50_000, 1), "more than 10000 files"),
    ] {
        let file = folder.write("bomb.zip", archive);
        let mut capped = Command::new("sh");
        capped.args(["-c", "ulimit -d 61440 && exec \"$@\"", "sh"]).arg(executable("gridpost"));
        capped.args(["route", "--json", "--config", folder.root(), "--namespace", "enrx_org_004", &file]);
        let lines = Ran::of(&mut capped).expect(1).lines();
        assert!(lines.len() == 1 && lines[0]["detail"].as_str().unwrap().contains(words), "{words}: {lines:?}");
    }
}
