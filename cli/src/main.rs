//! The `gridpost` command.

mod archive;
mod arguments;
mod attention;
mod commands;
mod console;
mod dates;
mod exit;
mod lines;
mod lock;
mod offline;
mod output;
mod point;
mod progress;
mod remarks;
mod remedy;
mod stack;
mod stored;
mod summed_folder;
mod table;
mod trouble;
mod view;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::archive::Archive;
use crate::arguments::{Arguments, Command};
use crate::commands::*;
use crate::exit::{Exit, Misuse};
use crate::output::Output;
use crate::stack::Stack;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match run(Arguments::parse()).await {
        Ok(Exit::Good) => ExitCode::SUCCESS,
        Ok(Exit::Bad) => ExitCode::from(1),
        Err(error) => {
            let advice = trouble::advice(&error).map(|advice| format!(". {advice}")).unwrap_or_default();
            eprintln!(
                "gridpost: {}{advice}",
                gridpost_domain::printable(&gridpost_domain::cause_chain(error.as_ref()))
            );
            ExitCode::from(if error.is::<Misuse>() { 2 } else { 1 })
        }
    }
}

async fn run(Arguments { global, command }: Arguments) -> anyhow::Result<Exit> {
    let out = &Output { is_json: global.json };
    let stack = async || Stack::connect(&global).await;
    match command {
        Command::Init { dir, provider: true, .. } => init::run(out, &dir, init::Starter::Provider).await,
        Command::Init { dir, hub, .. } => init::run(out, &dir, init::Starter::For(hub)).await,
        Command::Check(folder) => check::run(out, &folder),
        Command::Test { folder, update } => test::run(out, &folder, update).await,
        Command::Route(arguments) => route::run(out, &arguments).await,
        Command::Apply { folder, publish } => apply::run(out, &global, &folder, &publish).await,
        Command::Config(action) => config::run(out, &stack().await?, action).await,
        Command::Poll { schedule } => poll::run(out, &stack().await?, schedule).await,
        Command::Submit(arguments) => submit::run(out, &stack().await?, &arguments).await,
        Command::Messages(filters) => messages::run(out, &stack().await?, filters).await,
        Command::Show(arguments) => show::run(out, &stack().await?, &arguments).await,
        Command::Missing(arguments) => missing::run(out, &stack().await?, &arguments).await,
        Command::Readings(arguments) => readings::run(out, &stack().await?, &arguments).await,
        Command::Reassign { datasource, dry_run } => reassign::run(out, &stack().await?, datasource, dry_run).await,
        Command::Reindex => reindex::run(out, &stack().await?).await,
        Command::Queues => queues::run(out, &stack().await?).await,
        Command::Retry(arguments) => mend::retry(out, &stack().await?, arguments).await,
        Command::Cancel(arguments) => mend::cancel(out, &stack().await?, arguments).await,
        Command::Replay(arguments) => replay::run(out, &stack().await?, arguments).await,
        Command::Evidence { id, out: folder, buckets } => {
            evidence::run(out, &Archive::open(&global, &buckets).await?, &id, &folder).await
        }
        Command::Audit(arguments) => {
            audit::run(out, &Archive::open(&global, &arguments.buckets).await?, &arguments).await
        }
        Command::Export { namespace, out: folder } => export::run(out, &stack().await?, &namespace, &folder).await,
        Command::Erase(arguments) => erase::run(out, &stack().await?, &arguments).await,
        Command::Recover => recover::run(out, &stack().await?).await,
        Command::Datasources(action) => datasources::run(out, &stack().await?, action).await,
        Command::Status => status::run(out, &stack().await?).await,
        Command::Doctor => doctor::run(out, &stack().await?).await,
        Command::Console { port } => console::serve(out, stack().await?, port).await,
        Command::Teardown(arguments) => teardown::run(out, &stack().await?, &arguments).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "gridpost", &mut script);
            out.bytes(&script);
            Ok(Exit::Good)
        }
    }
}
