//! Setting up the program's own drain.

use crate::{
    base::error::{Error, ErrorKind},
    run::config::Config,
};
use ringtape_format::run::RunInfo;
use ringtape_store::{
    archive::Rotation,
    drain::{self, ArchiveSettings, Prepared, Settings, TriggerSettings},
};
use std::{path::Path, time::Duration};

/// How long an exit waits for the archive to be completed. The rest stays in the ring file.
pub const FINISH_WITHIN: Duration = Duration::from_secs(10);

/// Opens what the program's own drain needs, if it is to have one. `folder` has the ring file.
pub fn prepare(
    config: &Config,
    folder: &Path,
    info: &mut RunInfo,
) -> Result<Option<Prepared>, Error> {
    if config.archive.is_some() && !cfg!(feature = "archive") {
        let problem = "RINGTAPE_ARCHIVE is set, but this program was built without ringtape's \
            `archive` feature; add the feature, or run the program under `ringtape record`";
        return Err(Error::new(ErrorKind::Unsupported, problem));
    }
    let &Config {
        rotate_size: size,
        rotate_age: age,
        archive_max_size: max_size,
        totals_interval,
        ..
    } = config;
    let rotation = Rotation { size, age, max_size };
    let archive =
        config.archive.clone().map(|path| ArchiveSettings { path, rotation, totals_interval });
    let triggers = (!config.trigger.is_empty()).then(|| {
        let beside_archive = config.archive.as_deref().and_then(Path::parent);
        let folder = config.trigger_dir.as_deref().or(beside_archive).unwrap_or(folder);
        let defaults = TriggerSettings::new(folder.to_owned());
        TriggerSettings {
            max_files: config.trigger_files.unwrap_or(defaults.max_files),
            ..defaults
        }
    });
    let is_needed = archive.is_some() || triggers.is_some();
    is_needed
        .then(|| drain::prepare(&Settings { archive, triggers }, info).map_err(Error::io))
        .transpose()
}
