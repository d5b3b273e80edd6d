//! Builds kernels for a device, from the cache where it can.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::{fmt, fs, io};

use anyhow::{Context as _, Result, bail};
use opencl3::context::Context;
use parking_lot::Mutex;

use super::launches::MOST_RESULTS;
use super::{Allocator, Device, Kernel, Vendor};
use crate::cache::{Cache, Entry};
use crate::engine::Reporter;

/// Embeds the kernel file of this name, which lies beside the code that names it.
macro_rules! source_file {
    ($name:literal) => {
        $crate::opencl::SourceFile { name: $name, text: include_str!($name) }
    };
}
pub(crate) use source_file;

const PRELUDE: SourceFile = source_file!("prelude.cl");

/// A kernel file that is embedded in the binary, and that `--kernel-dir` can replace by name.
#[derive(Clone, Copy)]
pub struct SourceFile {
    pub name: &'static str,
    pub text: &'static str,
}

/// The user's choices for OpenCL devices.
#[derive(Clone)]
pub struct Options {
    pub cache: Cache,
    pub kernel_dir: Option<PathBuf>,
    pub group_size: Option<u32>,
    pub tune: Tune,
    /// Held while tuning, so that a rig of equal cards tunes once and undisturbed.
    pub tuning_turn: Arc<Mutex<()>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tune {
    /// A device that was never tuned runs on defaults.
    Never,
    /// It is tuned briefly.
    Once,
    /// Whatever was remembered, and until no knob gains.
    Thoroughly,
}

impl Options {
    pub fn new(cache: Cache) -> Self {
        Self {
            cache,
            kernel_dir: None,
            group_size: None,
            tune: Tune::Once,
            tuning_turn: Arc::default(),
        }
    }
}

/// One way to compile a kernel: a path of the prelude, and a value for each knob.
#[derive(Clone, Debug, PartialEq)]
pub struct Variant {
    pub vendor: Vendor,
    pub defines: Vec<(&'static str, u32)>,
}

impl Variant {
    /// A knob's value. One that the device was not offered is 0, as it is to the preprocessor.
    pub fn get(&self, knob: &str) -> u32 {
        self.defines.iter().find(|(name, _)| *name == knob).map_or(0, |&(_, value)| value)
    }

    /// Knobs that `source` never names are for the host, and do not call for another build.
    fn build_options(&self, source: &str) -> String {
        let vendor = match self.vendor {
            Vendor::Nvidia => " -D VENDOR_NVIDIA",
            Vendor::Amd => " -D VENDOR_AMD",
            Vendor::Portable => "",
        };
        let knobs = self.defines.iter().filter(|(name, _)| source.contains(name));
        let knobs = knobs.map(|(name, value)| format!(" -D {name}={value}"));
        format!("-cl-std=CL1.2 -D MOST_RESULTS={MOST_RESULTS}{vendor}{}", String::from_iter(knobs))
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} kernel", self.vendor)?;
        self.defines.iter().try_for_each(|(name, value)| {
            write!(f, ", {} {value}", name.to_lowercase().replace('_', " "))
        })
    }
}

/// An algorithm's source, and a context on the device that it is compiled for.
pub struct Compiler {
    pub device: Device,
    pub(super) context: Rc<Context>,
    pub(super) source: String,
    cache: Cache,
    reporter: Reporter,
}

pub struct Program {
    program: opencl3::program::Program,
    group_size: usize,
}

impl Program {
    pub fn kernel(&self, name: &'static str) -> Result<Kernel> {
        Kernel::new(&self.program, name, self.group_size)
    }
}

impl Compiler {
    pub fn new(
        device: &Device,
        files: &[SourceFile],
        options: &Options,
        reporter: &Reporter,
    ) -> Result<Self> {
        let mut source = String::new();
        for file in [&PRELUDE].into_iter().chain(files) {
            let replacement = read_replacement(file.name, options, reporter)?;
            // Editors on Windows write a byte-order mark, which is legal only at a source's start.
            let text = replacement.as_deref().unwrap_or(file.text).trim_start_matches('\u{feff}');
            source += &format!("#line 1 \"{}\"\n{text}\n", file.name);
        }
        Ok(Self {
            device: device.clone(),
            context: Context::from_device(&device.handle)
                .context("could not open the device")?
                .into(),
            source,
            cache: options.cache.clone(),
            reporter: reporter.clone(),
        })
    }

    pub fn allocator(&self) -> Allocator {
        Allocator { context: self.context.clone(), largest_buffer: self.device.largest_buffer }
    }

    pub fn build(&self, variant: &Variant) -> Result<Program> {
        let options = variant.build_options(&self.source);
        let entry = self.cache.entry("programs", &[&self.source, &options, &self.device.model()]);
        let cached = entry.load().and_then(|binary| {
            opencl3::program::Program::create_and_build_from_binary(
                &self.context,
                &[&binary],
                &options,
            )
            .ok()
        });
        let program = match cached {
            Some(program) => program,
            None => self.compile(&options, &entry)?,
        };
        Ok(Program { program, group_size: variant.get(super::GROUP_SIZE) as usize })
    }

    /// The source and the options that the driver is given.
    #[cfg(test)]
    pub fn input(&self, variant: &Variant) -> (String, String) {
        (self.source.clone(), variant.build_options(&self.source))
    }

    fn compile(&self, options: &str, entry: &Entry) -> Result<opencl3::program::Program> {
        let id = self.device.handle.id();
        let mut program =
            opencl3::program::Program::create_from_source(&self.context, &self.source)
                .context("could not load the kernel's source")?;
        if let Err(error) = program.build(&[id], options) {
            let log = program.get_build_log(id).unwrap_or_default();
            bail!("the kernel did not build ({error}); the compiler said:\n{}", log.trim());
        }
        if let Some(binary) = program.get_binaries().unwrap_or_default().first() {
            self.remember(entry, binary);
        }
        Ok(program)
    }

    pub(super) fn remember(&self, entry: &Entry, content: &[u8]) {
        if let Err(error) = entry.store(content) {
            self.reporter.warn(format!(
                "could not write to the cache ({error}), so the next start will be slow too; \
                 set ORECART_CACHE_DIR to a folder that you can write to"
            ));
        }
    }
}

fn read_replacement(name: &str, options: &Options, reporter: &Reporter) -> Result<Option<String>> {
    let Some(path) = options.kernel_dir.as_ref().map(|folder| folder.join(name)) else {
        return Ok(None);
    };
    match fs::read_to_string(&path) {
        Ok(text) => {
            reporter.note(format!("using {}", path.display()));
            Ok(Some(text))
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            reporter.note(format!("there is no {}; using the built-in one", path.display()));
            Ok(None)
        }
        Err(error) => Err(error).with_context(|| format!("could not read {}", path.display())),
    }
}
