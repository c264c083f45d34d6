//! `make bench`.

use std::path::PathBuf;

use clap::Parser;
use gridpost_simulation::between;
use gridpost_tests::bench::PARTS;

#[derive(Parser)]
struct Arguments {
    /// A release build of the functions
    binary: PathBuf,
    /// Where to write the figures for programs
    #[arg(long, default_value = ".local/bench.json")]
    json: PathBuf,
    /// Only these parts
    #[arg(long, value_parser = PARTS.map(|(name, _)| name))]
    only: Vec<String>,
}

fn main() -> std::io::Result<()> {
    let Arguments { binary, json, only } = Arguments::parse();
    let processors = std::fs::read_to_string("/proc/cpuinfo")?;
    let model = between(&processors, "model name\t: ", "\n").unwrap_or(std::env::consts::ARCH);
    let hardware = format!("{} cores of {model}", std::thread::available_parallelism()?);
    println!("On {hardware}. Medians, with the lowest and the highest.\n");
    println!("{:<56}{:<26}{:<26}GOAL", "FIGURE", "GRIDPOST", "PYTHON");
    let mut figures = Vec::new();
    for (_, part) in PARTS.iter().filter(|(name, _)| only.is_empty() || only.iter().any(|it| it == name)) {
        for figure in part(&binary) {
            let baseline = figure.baseline.map(|spread| spread.to_string()).unwrap_or_default();
            let goal = figure
                .goal
                .as_ref()
                .map(|(goal, is_met)| format!("{goal}: {}", if *is_met { "met" } else { "MISSED" }));
            let line = format!("{:<56}{:<26}{baseline:<26}{}", figure.name, figure.gridpost, goal.unwrap_or_default());
            println!("{}", line.trim_end());
            figures.push(figure);
        }
    }
    std::fs::write(&json, format!("{:#}\n", serde_json::json!({ "hardware": hardware, "figures": figures })))?;
    println!("\nThe same figures are in {}.", json.display());
    Ok(())
}
