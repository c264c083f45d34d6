//! Dates on the command line, which are in the configuration's time zone.

use anyhow::{Result, bail};
use gridpost_config::{Config, datasources};
use jiff::Timestamp;

use crate::exit::Misuse;

pub fn date(config: &Config, flag: &str, text: Option<String>) -> Result<Option<Timestamp>> {
    let Some(text) = text else { return Ok(None) };
    expect_time_zone(config)?;
    Ok(datasources::read_date(&text, &config.time_zone()).map_err(|reason| Misuse(format!("{flag} {reason}")))?)
}

pub fn expect_time_zone(config: &Config) -> Result<()> {
    match config.doubt_about_time_zone() {
        Some(doubt) => bail!(Misuse(format!("{doubt}; run `gridpost apply` with a `time_zone` there"))),
        None => Ok(()),
    }
}
