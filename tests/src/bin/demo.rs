//! `make demo`. With `--stay`, it opens the console and runs until it is interrupted.

use gridpost_simulation::archives::zip_of;
use gridpost_support::documents::example;
use gridpost_support::hub::SampleHub;
use gridpost_support::process::Running;
use gridpost_support::sending::account;
use gridpost_support::server::RUNTIME;
use gridpost_support::suppliers::{SUPPLIERS, bundle};
use gridpost_tests::example::{Example, MESSAGES};
use gridpost_tests::{sending, suppliers};
use serde_json::{Value, json};

const STORIES: [&str; 8] = [
    "its metering point is 004's own",
    "004 does not know its metering point",
    "EO, with three routes:",
    "EOIO; billing answers 503 once",
    "held until the first was accepted",
    "and this one until the second was",
    "a quantity is not a number",
    "no route wants it",
];

fn text<'a>(message: &'a Value, key: &str) -> &'a str {
    message[key].as_str().unwrap_or("")
}

fn outcome(message: &Value) -> String {
    match (text(message, "code"), text(message, "receiver")) {
        ("", "") => text(message, "state").to_owned(),
        ("", receiver) => format!("{} to {receiver}/{}", text(message, "state"), text(message, "interface")),
        (code, _) => format!("{}: {code}", text(message, "state")),
    }
}

/// Its hub must outlive a demo that stays.
fn split_a_bundle(example: &Example) -> SampleHub {
    let hub = suppliers::join(example);
    hub.post("bundle", &bundle());
    println!("\nA service provider's mailbox holds one bundle for three suppliers (examples/suppliers).");
    println!("One point goes from sup_a to sup_c on 1 March, in the middle of its series.\n");
    example.stack.apply(&example.folder);
    example.stack.run(&["poll", "--schedule", "bundles"]).expect(0);
    suppliers::verify(example, &hub);
    println!("{:<10}{:<20}{:<22}{:<22}READINGS", "GOT BY", "POINT", "FROM", "UNTIL");
    for supplier in SUPPLIERS {
        suppliers::received_by(example, supplier).iter().for_each(|line| println!("{supplier:<10}{line}"));
    }
    println!("The bundle itself stays with the provider, who acknowledged it once.");
    hub
}

fn mend_a_late_switch(example: &Example) {
    println!("\nOnly now does the provider learn that sup_b lost its point to sup_a on 2 March.");
    suppliers::enter_a_late_switch(example);
    let applied = example.stack.apply(&example.folder);
    println!("\n$ gridpost apply examples/suppliers/config\n{}", applied.lines().last().unwrap_or_default());
    println!("\n$ gridpost reassign\n{}", example.stack.run(&["reassign"]).expect(0).stdout.trim_end());
    println!("\nsup_a got those two readings, and sup_b this withdrawal:\n{}", suppliers::verify_late_switch(example));
    let question = "readings --namespace sup_a --from 2026-03-02 --to 2026-03-04";
    let answer = example.stack.run(&Vec::from_iter(question.split(' '))).expect(0).stdout;
    let (_, gained) = answer.split_once(gridpost_support::suppliers::POINT_OF_B).unwrap_or_default();
    assert_eq!(gained.matches("KWH").count(), 2, "{answer}");
    println!("\n$ gridpost {question}\n{}", answer.trim_end());
}

fn send_a_document(example: &Example) -> SampleHub {
    let (hub, _) = sending::join(example);
    println!("\nA balancing service provider sends a signed document to the hub (examples/sending).");
    example.stack.apply(&example.folder);
    println!("\n$ gridpost submit --namespace bsp examples/sending/account.xml");
    let id = example.stack.submit_as("bsp", &account(), &[]);
    assert_eq!(sending::follow(&example.stack, &id)["answer"], "accepted");
    println!(
        "$ gridpost poll\n$ gridpost show {id}\n{}",
        example.stack.run(&["show", &id]).expect(0).stdout.trim_end()
    );
    hub
}

fn drop_a_zip(Example { folder, stack, .. }: &Example) {
    println!("\nA partner drops a zip with two days' readings in a bucket, which enrx_org_004 polls too.");
    let connection = json!({ "protocol": "s3", "bucket": "drop", "prefix": "in/", "after": { "move_to": "done/" } });
    println!("\n$ cat connections/partner.json\n{connection}");
    folder.add_polled("partner", connection);
    stack.create_bucket("drop");
    stack.apply(folder);
    let day = |date| (format!("{date}.xml"), example("1-stays.xml").replace("2026-03-29", date).replace("stays", date));
    stack.put_object("drop", "in/march.zip", zip_of(["2026-03-28", "2026-03-27"].map(day)));
    println!("\n$ gridpost poll\n{}", stack.run(&["poll", "--schedule", "partner"]).expect(0).stdout);
    for file in stack.await_state("march.zip", "unpacked")["files"].as_array().into_iter().flatten() {
        stack.await_state(text(file, "message_id"), "delivered");
    }
    assert_eq!(Vec::from_iter(stack.objects("drop", "").into_keys()), ["done/march.zip"]);
    println!("$ gridpost show march.zip\n{}", stack.run(&["show", "march.zip"]).expect(0).stdout.trim_end());
}

fn ask_questions(example: &Example) {
    println!("\nAn operator asks: did you get the series `invalid`, and which points lack readings for 29 March?");
    for (question, status) in
        [("messages --field series=invalid", 0), ("missing --namespace enrx_org_004 --day 2026-03-29", 1)]
    {
        let answer = example.stack.run(&Vec::from_iter(question.split(' '))).expect(status).stdout;
        assert!(answer.contains("rejected") || answer.contains("partial"), "{answer}");
        println!("\n$ gridpost {question}\n{}", answer.trim_end());
    }
}

fn main() {
    // From here on Ctrl-C no longer ends us at once, so that the stack is always taken down.
    let interrupted = RUNTIME.spawn(tokio::signal::ctrl_c());
    println!("Starting a local AWS, and deploying template.yaml on it with `sam deploy`...");
    let stays = std::env::args().any(|argument| argument == "--stay");
    // The schedule's own poll would share the hub's two lists a minute with ours.
    let example = Example::start("demo", if stays { &[] } else { &["Schedules=DISABLED"] });
    example.post_messages();
    println!(
        "The sample hub holds {} messages for EAN 8716867000000, and demands a client certificate.",
        MESSAGES.len()
    );
    println!("enrx_org_004 polls it, and falls back to enrx_org_006.\n\n$ gridpost apply examples/config");
    println!("{}\n\n$ gridpost poll", example.stack.apply(&example.folder).lines().last().unwrap_or_default());
    println!("{}", example.stack.run(&["poll"]).expect(0).stdout);
    example.verify();

    println!("{:<15}{:<14}{:<32}{:<5}WHY", "MESSAGE", "NAMESPACE", "OUTCOME", "ACK");
    for ((name, ..), story) in MESSAGES.iter().zip(STORIES) {
        let message = example.stack.show(name);
        let code = example.acknowledgement_code(name).unwrap_or("-".to_owned());
        println!("{name:<15}{:<14}{:<32}{code:<5}{story}", text(&message, "namespace_id"), outcome(&message));
        for branch in message["branches"].as_array().into_iter().flatten() {
            let why = if branch["qos"] == "EOIO" { "EOIO now: billing gets two" } else { "stays EO" };
            println!("{:<29}{:<37}{why}", "  branch", outcome(branch));
        }
    }
    let events = example.audit_events("enrx_org_006", &example.stack.show("2-falls-back"));
    println!("\nThe audit of 2-falls-back lies under enrx_org_006 alone:\n  {}", events.join(", "));
    ask_questions(&example);
    let _providers_hub = split_a_bundle(&example);
    mend_a_late_switch(&example);
    let _balancing_hub = send_a_document(&example);
    drop_a_zip(&example);
    println!("\nThe hub, the receivers and S3 all hold what they should.");

    if stays {
        println!("\nIn another shell:  . {}/env && gridpost queues", example.stack.folder().display());
        println!("The configuration to change and apply is in {}", example.folder.root());
        let _console = Running(example.stack.command(&["console"]).spawn().expect("the command is built"));
        let _ = RUNTIME.block_on(interrupted);
    }
}
