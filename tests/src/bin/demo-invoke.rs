//! `make demo-invoke`, and with `--stay`, `make up-invoke`.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use gridpost_support::project_root;
use gridpost_support::server::RUNTIME;
use gridpost_tests::containers::InContainers;
use gridpost_tests::events::carry_through;
use gridpost_tests::example::Example;

fn main() -> std::io::Result<ExitCode> {
    let mode = std::env::args().nth(1);
    if mode.as_deref() == Some("--keep-peers") {
        keep_peers()?;
        return Ok(ExitCode::SUCCESS);
    }
    println!("Starting a local AWS with no schedules or mappings, the sample hub and a container network...");
    if mode.as_deref() == Some("--stay") {
        return leave_running();
    }
    // From here on Ctrl-C no longer ends us at once, so that everything is always taken down.
    let _interrupted = RUNTIME.spawn(tokio::signal::ctrl_c());
    let stage = InContainers::start("containers");
    println!("The functions run in the image {}.", stage.image);
    let invoke = |function: &str| {
        println!("\n$ {}", stage.command_for(function));
        stage.invoke(function)
    };
    carry_through(&stage.example, invoke, |outcome| println!("  {outcome}"));
    println!("\nThe hub, the receiver and the buckets all hold what they should.");
    Ok(ExitCode::SUCCESS)
}

/// The hub and the receiver live in a process of this program, which has to outlive `make`.
fn leave_running() -> std::io::Result<ExitCode> {
    let log = project_root().join(".local/peers.log");
    std::fs::create_dir_all(project_root().join(".local"))?;
    let mut keeper = Command::new(std::env::current_exe()?);
    keeper.arg("--keep-peers").process_group(0).stdin(Stdio::null()).stderr(std::fs::File::create(&log)?);
    let said = keeper.stdout(Stdio::piped()).spawn()?.stdout.map(BufReader::new);
    let Some(Ok(image)) = said.and_then(|said| said.lines().next()) else {
        eprint!("{}", std::fs::read_to_string(log)?);
        return Ok(ExitCode::FAILURE);
    };
    println!("Ready, with the image {image}. Use it with  . .local/env  and stop it with  make down");
    Ok(ExitCode::SUCCESS)
}

/// Runs until the stack is taken down, or another takes its place.
fn keep_peers() -> std::io::Result<()> {
    let InContainers {
        example: Example { stack, hub: _hub, billing: _billing, .. },
        image,
        network,
        sockets: _sockets,
    } = InContainers::start("");
    let emulator = stack.folder().join("emulator.json");
    let ours = std::fs::read(&emulator)?;
    println!("{image}");
    while std::fs::read(&emulator).is_ok_and(|now| now == ours) {
        std::thread::sleep(Duration::from_millis(500));
    }
    // What is in their folder now is not ours to take down.
    std::mem::forget((stack, network));
    Ok(())
}
