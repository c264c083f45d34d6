//! `docs/collecting.md`, with its query run by DuckDB.

use gridpost_domain::sha256_hex;
use gridpost_runtime::ports::{Blobs, Clock, SystemClock};
use gridpost_support::folder::Folder;
use gridpost_support::process::{Ran, eventually, python};
use gridpost_support::server::RUNTIME;
use gridpost_support::suppliers::{POINT_OF_A, POINT_OF_B, SUPPLIERS, SWITCHING_POINT, bundle_of, period, series};
use gridpost_tests::console::Console;
use gridpost_tests::example::Example;
use gridpost_tests::suppliers::{enter_a_late_switch, join};
use serde_json::{Value, json};

use super::{column, text};

const MANUAL: &str = include_str!("../../../docs/collecting.md");
const BUCKET: &str = "billing-inbox";
const FORMATS: [&str; 2] = ["csv", "parquet"];
const MARCH: [&str; 2] = ["2026-02-28T23:00Z", "2026-03-31T22:00Z"];

fn collect_for_all(Example { folder, stack, .. }: &Example) {
    stack.create_bucket(BUCKET);
    let interface =
        |format| json!({ "channel": "s3", "bucket": BUCKET, "format": format, "collect": { "at": far_off() } });
    let receiver = json!({ "interfaces": { "csv": interface("csv"), "parquet": interface("parquet") } });
    folder.write("receivers/files.json", receiver.to_string());
    for supplier in SUPPLIERS {
        folder.route(supplier, &[("MeteredData", "files/csv"), ("MeteredData", "files/parquet")]);
    }
    folder.set("connections/provider.json", "max_lists_per_minute", json!(1000));
    folder.allow_made_up_documents();
    folder.remove_rules();
    stack.apply(folder);
}

/// A time of day that the test does not reach.
fn far_off() -> String {
    let later = SystemClock.now() + jiff::SignedDuration::from_hours(12);
    later.in_tz("Europe/Amsterdam").unwrap().strftime("%H:00").to_string()
}

fn files(Example { stack, .. }: &Example) -> Vec<Value> {
    stack.json(&["messages", "--type", "gridpost.collected"])
}

/// Waits until all that is under way is in a file, and sends the files.
fn end_day(example: &Example) {
    let stack = &example.stack;
    let is_done = |message: &Value| ["delivered", "branched", "split"].contains(&text(message, "state"));
    let mut all = Vec::new();
    eventually("all to be collected", || {
        // A listing is no snapshot, so it must be the same twice.
        let previous = std::mem::replace(&mut all, stack.json(&["messages"]));
        assert!(all.iter().all(|it| !["failed", "rejected"].contains(&text(it, "state"))), "{all:#?}");
        (all == previous && all.iter().all(|it| is_done(it) || it["code"] == "collecting")).then_some(())
    });
    for file in files(example).iter().filter(|file| !is_done(file)) {
        stack.run(&["retry", text(file, "message_id")]).expect(0);
        stack.await_state(text(file, "message_id"), "delivered");
    }
}

/// The name of each file, and a folder that has them.
fn download(Example { stack, .. }: &Example) -> (Vec<String>, Folder) {
    let bucket = gridpost_aws::Bucket::new(aws_sdk_s3::Client::new(&stack.sdk), BUCKET);
    let (names, folder) = (RUNTIME.block_on(bucket.list("", "")).unwrap(), Folder::empty());
    for name in &names {
        folder.write(name, RUNTIME.block_on(bucket.get(name)).unwrap().unwrap().bytes);
    }
    (names, folder)
}

fn query(folder: &Folder, sql: &str) -> Vec<Value> {
    Ran::of(python("checks", "query_files.py").arg(sql).current_dir(folder.path(""))).expect(0).lines()
}

/// By the manual's query: each namespace, point and sum.
fn sums(folder: &Folder, format: &str) -> Vec<String> {
    let blocks = Vec::from_iter(MANUAL.split("```").filter_map(|block| block.strip_prefix("sql")));
    let reads_parquet = blocks[0].lines().find_map(|line| line.strip_prefix("  select * from read_parquet")).unwrap();
    let sql = match format {
        "csv" => blocks[0].replace(&format!("read_parquet{reads_parquet}"), blocks[1]),
        _ => blocks[0].to_owned(),
    };
    let line =
        |row: &Value| format!("{} {} {}", row[0], row[1], row[4]).replace('"', "").replace("000000000000000", "");
    query(folder, &sql).iter().map(line).collect()
}

#[test]
fn a_months_sums_are_true_after_corrections_a_replay_and_a_late_switch() {
    let example = &Example::for_test("collecting");
    let Example { folder, stack, .. } = example;
    let hub = join(example);
    collect_for_all(example);
    let post = |name: &str, series: &str| {
        hub.post(name, &bundle_of(series).replace(">bundle<", &format!(">{name}<")));
        assert_eq!(stack.json(&["poll", "--schedule", "bundles"])[0]["fetched"], 1);
    };
    // No binary fraction holds a tenth.
    let days = period(MARCH[0], MARCH[1], "P1D", (1..=31).map(|day| (day, 1))).replace("</quantity>", ".1</quantity>");
    let month = |point| series(point, point, &days);
    let first_day = |point, value| series("c", point, &period(MARCH[0], "2026-03-01T23:00Z", "P1D", [(1, value)]));

    post("month", &String::from_iter([POINT_OF_A, POINT_OF_B, SWITCHING_POINT].map(month)));
    post("same-day", &first_day(POINT_OF_A, 5));
    end_day(example);
    post("next-day", &first_day(POINT_OF_B, 7));
    end_day(example);
    stack.run(&["replay", text(&stack.show("month")["parts"][1], "message_id")]).expect(0);
    enter_a_late_switch(example);
    end_day(example);
    stack.apply(folder);
    stack.run(&["reassign"]).expect(0);
    end_day(example);

    let (names, downloaded) = download(example);
    for format in FORMATS {
        let expected = [
            format!("sup_a {POINT_OF_A} 38.000"),
            format!("sup_a {POINT_OF_B} 33.000"),
            format!("sup_b {POINT_OF_B} 7.000"),
            format!("sup_c {SWITCHING_POINT} 34.100"),
        ];
        assert_eq!(sums(&downloaded, format), expected, "{format}: {names:#?}");
    }
    let types =
        "select typeof(start), typeof(quantity), typeof(withdrawn), count(*) from 'sup_c_*.parquet' group by all";
    assert_eq!(query(&downloaded, types), [json!(["TIMESTAMP WITH TIME ZONE", "DECIMAL(38,18)", "BOOLEAN", 31])]);
    assert!(!downloaded.read(&names[0]).contains(SWITCHING_POINT) && names.len() == 2 * (2 + 4 + 1), "{names:#?}");
}

#[test]
fn a_message_leads_to_its_file_and_the_files_evidence_names_its_messages() {
    let example = &Example::for_test("collected-evidence");
    let Example { folder, stack, .. } = example;
    let _hub = join(example);
    collect_for_all(example);
    folder.route("sup_b", &[("MeteredData", "files/csv")]);
    stack.apply(folder);
    let readings = period(MARCH[0], "2026-03-01T23:00Z", "P1D", [(1, 7)]);
    let id = stack.submit_as("sup_b", &bundle_of(&series("s", POINT_OF_B, &readings)), &[]);
    let file = stack.await_state(&id, "delivered")["collected_in"][0].take();
    let file_id = text(&file, "message_id");
    assert_eq!(column(&files(example), "message_id"), [file_id]);
    assert!(stack.run(&["show", &id]).expect(0).stdout.contains(file_id));
    stack.run(&["status"]).expect(0);

    folder.set("receivers/files.json", "interfaces/csv", json!({ "channel": "s3", "bucket": BUCKET, "format": "csv" }));
    let refusal = stack.run(&["apply", folder.root()]);
    assert!(refusal.code != 0 && format!("{}{}", refusal.stdout, refusal.stderr).contains("gridpost retry"));
    let console = Console::of(stack);
    let page = console.get(&format!("messages/{id}"));
    console
        .click(page.says("Its receiver does not have it: it is in a file that is due at"), &file_id[..8])
        .says("it collects MeteredData until");

    end_day(example);
    assert_ne!(stack.run(&["replay", file_id]).code, 0);
    let (names, downloaded) = download(example);
    let proof = Folder::empty();
    eventually("its evidence", || {
        stack.run(&["evidence", file_id, "--out", proof.root()]);
        proof.path("messages.json").exists().then_some(())
    });
    assert!(proof.read("messages.json").contains(&id));
    let audit = stack.run(&["audit", "--namespace", "sup_b", "--json"]).expect(0).lines();
    let written = audit.iter().find(|item| item["event"] == "written").unwrap();
    let hash = sha256_hex(downloaded.read(&names[0]).as_bytes());
    assert_eq!([text(written, "name"), text(written, "sha256")], [&names[0], &hash]);
}
