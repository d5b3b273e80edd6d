//! Where orecart and other programs keep their files by default.

use std::path::PathBuf;

pub fn cache() -> Option<PathBuf> {
    Some(dirs::cache_dir()?.join("orecart"))
}

/// Under the working folder, for a user with no home.
pub fn data() -> PathBuf {
    dirs::data_local_dir().unwrap_or_default().join("orecart")
}

/// Which of Windows' two folders for application data a program uses.
#[derive(Clone, Copy)]
pub enum AppData {
    Local,
    /// Or the local one if only that has it, as with Bitcoin Core 28 and later.
    Roaming,
}

/// The data folder of a node that is called `name`: `~/.name` on Linux.
pub fn of_node(name: &str, on_windows: AppData) -> Option<PathBuf> {
    if !cfg!(any(target_os = "macos", windows)) {
        return Some(dirs::home_dir()?.join(format!(".{}", name.to_lowercase())));
    }
    let local = dirs::data_local_dir()?.join(name);
    let roaming = dirs::data_dir()?.join(name);
    let has_moved = local.exists() && !roaming.exists();
    Some(if matches!(on_windows, AppData::Local) || has_moved { local } else { roaming })
}
