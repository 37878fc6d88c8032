//! A temporary folder that only the user can enter, and that does not outlive this process.

use std::{
    env,
    fs::{self, File, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::watchdog::Watchdog;

const PREFIX: &str = "fencepost-sandbox-";
/// The file that is locked for as long as the folder is in use.
const LOCK: &str = "lock";

/// Dropping it deletes it.
pub struct Folder {
    directory: TempDir,
    _lock: File,
    _watchdog: Watchdog,
}

impl Folder {
    /// Makes a folder. It also deletes those that are left because their watchdogs were killed too.
    pub fn new() -> Result<Self> {
        let parent = env::temp_dir();
        remove_abandoned(&parent);
        let directory = tempfile::Builder::new().prefix(PREFIX).permissions(Permissions::from_mode(0o700)).tempdir();
        let directory =
            directory.with_context(|| format!("cannot make a folder in {}: set TMPDIR", parent.display()))?;
        // The processes that write here are being killed at the same moment.
        let watchdog = Watchdog::new(r#"rm -rf "$1"; sleep 1; rm -rf "$1""#, directory.path())?;
        // The file gets its name only once it is locked, or another run could take the folder for abandoned.
        let lock = tempfile::NamedTempFile::new_in(&directory)?;
        lock.as_file().lock()?;
        let lock = lock.persist(directory.path().join(LOCK))?;
        Ok(Self { directory, _lock: lock, _watchdog: watchdog })
    }

    /// The path of a file in it.
    pub fn join(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Writes a file that only the user can read, and returns its path.
    pub fn write(&self, name: &str, content: &str) -> Result<PathBuf> {
        let path = self.join(name);
        let written =
            fs::write(&path, content).and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o600)));
        written.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }
}

fn remove_abandoned(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let is_ours = entry.file_name().to_string_lossy().starts_with(PREFIX);
        if is_ours && File::open(entry.path().join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok()) {
            fs::remove_dir_all(entry.path()).ok();
        }
    }
}
