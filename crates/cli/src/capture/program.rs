//! Turns the words after `run` into the command that is launched.

use std::env::{self, consts::EXE_SUFFIX};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::messages::UsageError;

const SCRIPT_EXTENSIONS: [&str; 4] = ["py", "pyw", "pyc", "pyz"];

#[derive(clap::Args)]
pub(crate) struct Program {
    /// Run a module, as `python -m` does
    #[arg(short, long)]
    module: bool,
    /// The interpreter for a script or a module [default: python3 on PATH]
    #[arg(long, value_name = "PATH")]
    python: Option<PathBuf>,
    /// A script, a module or any command, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    words: Vec<OsString>,
}

impl Program {
    /// The executable, followed by its arguments.
    pub(crate) fn command_line(&self) -> Result<Vec<OsString>> {
        let first = Path::new(&self.words[0]);
        if !self.module {
            if !self.is_script(first)? {
                return Ok(self.words.clone());
            }
            if let Err(error) = first.metadata() {
                bail!("cannot open the script {}: {error}", first.display());
            }
        }
        let python = match &self.python {
            Some(python) => python.as_os_str(),
            None => {
                match ["python3", "python"].into_iter().find(|name| is_on_path(name.as_ref())) {
                    Some(name) => name.as_ref(),
                    None => bail!("there is no python3 on PATH; name an interpreter with --python"),
                }
            }
        };
        let lead = [python.to_owned()].into_iter().chain(self.module.then(|| "-m".into()));
        Ok(lead.chain(self.words.iter().cloned()).collect())
    }

    fn is_script(&self, path: &Path) -> Result<bool, UsageError> {
        let is_bare = path.parent() == Some(Path::new(""));
        let is_command = is_bare && is_on_path(path.as_os_str());
        let named_so = path
            .extension()
            .is_some_and(|found| SCRIPT_EXTENSIONS.iter().any(|known| found == *known));
        match (&self.python, is_command) {
            (Some(_), true) if !path.exists() => Err(UsageError(format!(
                "--python picks the interpreter of a script or a module, but {} is a command; add \
                 -m, or leave out --python",
                path.display()
            ))),
            (Some(_), _) => Ok(true),
            (None, true) => Ok(named_so && path.is_file()),
            // A shell would not run a file in the current folder by its bare name.
            (None, false) => Ok(named_so || path.is_dir() || is_bare && path.is_file()),
        }
    }
}

fn is_on_path(name: &OsStr) -> bool {
    let with_suffix = [name, EXE_SUFFIX.as_ref()].join(OsStr::new(""));
    let holds =
        |folder: PathBuf| folder.join(name).is_file() || folder.join(&with_suffix).is_file();
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(holds)
}
