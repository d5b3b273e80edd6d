//! Ctrl-C, and the signals that ask a program to end or to reload.
#![allow(unsafe_code)]

use std::io::{self, Write};

#[cfg(unix)]
use tokio::signal::unix::{self, SignalKind};
#[cfg(windows)]
use tokio::signal::windows;

#[derive(Clone, Copy, PartialEq)]
pub enum Signal {
    /// Ctrl-C.
    Interrupt,
    Terminate,
    HangUp,
}

/// Signals are caught from its making on.
pub struct Signals {
    #[cfg(unix)]
    streams: Vec<(Signal, unix::Signal)>,
    #[cfg(windows)]
    events: (windows::CtrlC, windows::CtrlBreak, windows::CtrlClose, windows::CtrlShutdown),
}

#[cfg(unix)]
impl Signal {
    fn number(self) -> i32 {
        match self {
            Self::Interrupt => libc::SIGINT,
            Self::Terminate => libc::SIGTERM,
            Self::HangUp => libc::SIGHUP,
        }
    }

    /// Whether the process was started to ignore it, as `nohup` does with a hang-up.
    pub fn is_ignored(self) -> bool {
        // SAFETY: zeros are a valid `sigaction`, and with no new action the call only reads.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(self.number(), std::ptr::null(), &mut action) == 0
                && action.sa_sigaction == libc::SIG_IGN
        }
    }

    /// Ends the process as if the signal had not been caught, so that a shell's loop ends too.
    fn end_process(self) {
        // SAFETY: the default action runs none of our code.
        unsafe {
            libc::signal(self.number(), libc::SIG_DFL);
            libc::raise(self.number());
        }
    }
}

#[cfg(unix)]
impl Signals {
    pub fn catch(signals: &[Signal]) -> io::Result<Self> {
        let stream =
            |&signal: &Signal| Ok((signal, unix::signal(SignalKind::from_raw(signal.number()))?));
        Ok(Self { streams: signals.iter().map(stream).collect::<io::Result<_>>()? })
    }

    pub async fn next(&mut self) -> Signal {
        let waits = self.streams.iter_mut().map(|(signal, stream)| {
            Box::pin(async move {
                stream.recv().await;
                *signal
            })
        });
        futures_util::future::select_all(waits).await.0
    }
}

#[cfg(windows)]
impl Signal {
    pub fn is_ignored(self) -> bool {
        false
    }

    fn end_process(self) {
        const STATUS_CONTROL_C_EXIT: u32 = 0xc000_013a;
        super::process::exit(STATUS_CONTROL_C_EXIT as i32)
    }
}

#[cfg(windows)]
impl Signals {
    /// Every event of the console asks for a stop. Once it is closed, about 5 s are left.
    pub fn catch(_signals: &[Signal]) -> io::Result<Self> {
        use windows::{ctrl_break, ctrl_c, ctrl_close, ctrl_shutdown};
        Ok(Self { events: (ctrl_c()?, ctrl_break()?, ctrl_close()?, ctrl_shutdown()?) })
    }

    pub async fn next(&mut self) -> Signal {
        let (interrupt, pause, close, shutdown) = &mut self.events;
        tokio::select! {
            _ = interrupt.recv() => Signal::Interrupt,
            _ = pause.recv() => Signal::Terminate,
            _ = close.recv() => Signal::Terminate,
            _ = shutdown.recv() => Signal::Terminate,
        }
    }
}

/// Makes Ctrl-C and SIGTERM say `advice` before they end the process.
pub fn advise_on_interruption(advice: &'static str) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let mut signals = {
        let _inside = runtime.enter();
        Signals::catch(&[Signal::Interrupt, Signal::Terminate])?
    };
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        let signal = runtime.block_on(signals.next());
        let _ = writeln!(io::stderr(), "\ninterrupted; {advice}");
        signal.end_process();
    })?;
    Ok(())
}

/// Makes a write past the limit on file sizes fail like any other, and not end the process.
pub fn survive_file_size_limit() {
    #[cfg(unix)]
    // SAFETY: an ignored signal runs no code.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
    }
}
