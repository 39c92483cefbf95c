//! Every output that is made from a profile once the samples have all come.

use std::fs;

use anyhow::{Context, Result, bail};
use stackglass_collectors::{Profile, export};
use stackglass_model::Facts;

use super::destination::Destination;
use super::format::Format;
use super::html::{self, Page};
use super::{Args, Origin, recording};

pub(super) struct Report {
    pub(super) profile: Profile,
    baseline: Option<(Profile, Facts)>,
    format: Format,
    args: Args,
}

impl Report {
    pub(super) fn open(args: &Args, format: Format, _: Origin<'_>) -> Result<Self> {
        let mut profile = Profile::default();
        if format.needs_timeline() {
            profile = profile.with_timeline()?;
        }
        let baseline = args.diff_flamegraph.as_deref().map(|path| {
            let mut profile = Profile::default();
            recording::read(path, &mut profile).map(|facts| (profile, facts))
        });
        Ok(Self { profile, baseline: baseline.transpose()?, format, args: args.clone() })
    }

    pub(super) fn finish(self, to: &Destination, facts: &Facts) -> Result<Facts> {
        let profile = &self.profile;
        let facts = &profile.complete(facts);
        let baseline = self.baseline.as_ref().map(|(profile, facts)| (profile, facts));
        let page = Page { profile, facts, baseline, source: !self.args.no_source };
        match self.format {
            Format::Flamegraph | Format::DiffFlamegraph => {
                to.write(facts, |out| html::flamegraph(&page, out))?;
            }
            Format::Heatmap => {
                let folder = to.path(facts).context("a heat map needs a folder")?;
                fs::create_dir_all(&folder)?;
                html::heatmap(&page, &folder)?;
            }
            Format::Collapsed | Format::Summary => {
                to.write(facts, |out| Ok(export::collapsed(profile, facts, out)?))?;
            }
            _ => bail!("this format is not built yet"),
        }
        to.announce(facts);
        if let Some(path) = to.path(facts).filter(|_| self.args.browser) {
            let is_folder = self.format == Format::Heatmap;
            html::open_in_browser(&if is_folder { path.join("index.html") } else { path });
        }
        Ok(facts.clone())
    }
}
