//! The terminal dashboard.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEventKind, KeyModifiers};
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Block, Borders, Cell, Paragraph, Row, Sparkline, Table};
use ratatui::{DefaultTerminal, Frame};

use super::control::{Command, Remote};
use super::lines::figure_text;
use super::overview::{Miner, Status};
use super::{Overview, text};
use crate::engine::{DeviceSnapshot, DeviceState, ServerState};
use crate::net::ServerChoice;
use crate::util::units;

const KEY_WAIT: Duration = Duration::from_millis(50);
const REDRAW_PERIOD: Duration = Duration::from_millis(500);
/// Left on the terminal afterwards, since they may say why it ended.
const FINAL_LOG_LINES: usize = 10;
const MAX_FAULT_LINES: usize = 2;

/// Owns the terminal until it is dropped.
pub struct Dashboard {
    overview: Overview,
    is_closing: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

pub fn expect_terminal() -> Result<()> {
    ensure!(io::stdout().is_terminal(), "--tui needs a terminal");
    Ok(())
}

impl Dashboard {
    /// It stops the run when the user asks to, or the terminal goes away.
    pub fn start(overview: &Overview, remote: Remote) -> Result<Self> {
        let mut terminal = ratatui::try_init()?;
        overview.recent_log().set_on_screen(io::stderr().is_terminal());
        let mut dashboard =
            Self { overview: overview.clone(), is_closing: Arc::default(), thread: None };
        let overview = overview.clone();
        let is_closing = dashboard.is_closing.clone();
        dashboard.thread =
            Some(std::thread::Builder::new().name("dashboard".into()).spawn(move || {
                let _ = run(&mut terminal, &overview, &remote, &is_closing);
                remote.send(Command::Stop, None);
            })?);
        Ok(dashboard)
    }
}

impl Drop for Dashboard {
    fn drop(&mut self) {
        self.is_closing.store(true, Relaxed);
        let began = Instant::now();
        while self.thread.as_ref().is_some_and(|thread| !thread.is_finished())
            && began.elapsed() < REDRAW_PERIOD
        {
            std::thread::sleep(KEY_WAIT / 10);
        }
        let _ = ratatui::try_restore();
        if !self.overview.recent_log().is_on_screen() {
            return;
        }
        self.overview.recent_log().set_on_screen(false);
        let log = self.overview.status().log;
        log[log.len().saturating_sub(FINAL_LOG_LINES)..]
            .iter()
            .for_each(|line| drop(writeln!(io::stderr(), "{line}")));
    }
}

fn run(
    terminal: &mut DefaultTerminal,
    overview: &Overview,
    remote: &Remote,
    is_closing: &AtomicBool,
) -> io::Result<()> {
    let mut shown = 0;
    let mut last_drawn = None::<Instant>;
    while !is_closing.load(Relaxed) {
        if last_drawn.is_none_or(|time| time.elapsed() >= REDRAW_PERIOD) {
            terminal.draw(|frame| draw(frame, &overview.status(), shown))?;
            last_drawn = Some(Instant::now());
        }
        if !event::poll(KEY_WAIT)? {
            continue;
        }
        last_drawn = None;
        let Event::Key(key) = event::read()? else { continue };
        match key.code {
            _ if key.kind != KeyEventKind::Press => {}
            KeyCode::Char('q' | 'Q') => break,
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => break,
            KeyCode::Char('p' | 'P') => {
                let command =
                    if is_paused(&overview.status()) { Command::Resume } else { Command::Pause };
                // Waited for, so that a second press sees the first.
                let _ = remote.send(command, None).blocking_recv();
            }
            KeyCode::Char('s' | 'S') => {
                let profile =
                    shown_miner(&overview.status(), shown).map(|miner| miner.name.clone());
                remote.send(Command::UseServer(ServerChoice::Next), profile);
            }
            KeyCode::Tab => shown += 1,
            _ => {}
        }
    }
    Ok(())
}

fn shown_miner(status: &Status, tabs: usize) -> Option<&Miner> {
    status.miners.get(tabs % status.miners.len().max(1))
}

fn is_paused(status: &Status) -> bool {
    status.miners.iter().any(|miner| miner.snapshot.paused)
}

fn section(title: String) -> Block<'static> {
    Block::new()
        .borders(Borders::TOP)
        .border_style(Style::new().dim())
        .title(format!("{title} ").bold().not_dim())
}

fn draw(frame: &mut Frame, status: &Status, shown: usize) {
    let Some(miner) = shown_miner(status, shown) else { return };
    let snapshot = &miner.snapshot;
    let rows = frame.area().height;
    // The graph and the log give way, so that eight cards fit 24 rows.
    let device_rows = (snapshot.devices.len() as u16 + 2).min(rows / 2);
    let server_rows = if snapshot.servers.is_empty() {
        0
    } else {
        (snapshot.servers.len() as u16).min(rows / 8) + 1
    };
    let faults = status.faults.iter().take(MAX_FAULT_LINES);
    let figures = snapshot.figures.iter();
    let details = Vec::from_iter(faults.map(|fault| Line::from(fault.as_str()).red()).chain(
        figures.map(|figure| format!("{:<20}{}", figure.label, figure_text(figure)).into()),
    ));
    let [head, details_area, graph, devices, servers, log, keys] = Layout::vertical([
        Length(2),
        Length(details.len() as u16),
        Fill(2),
        Length(device_rows),
        Length(server_rows),
        Fill(3),
        Length(1),
    ])
    .areas(frame.area());

    let rate = |amount| units::rate(amount, snapshot.unit);
    let counts = snapshot.counts;
    let up = units::duration(status.seconds);
    let credited = snapshot
        .credited_rate
        .map_or(String::new(), |credited| format!(", credited {}", rate(credited)));
    let first = vec![
        format!("{}  ", miner.name).bold(),
        rate(snapshot.rate).bold().cyan(),
        format!("  average {}{credited}", rate(snapshot.average_rate)).into(),
    ];
    let second = format!(
        "{} accepted, {} rejected, {} stale, {} blocks, up {up}",
        counts.accepted, counts.rejected, counts.stale, snapshot.blocks
    );
    frame.render_widget(Paragraph::new(vec![Line::from(first), second.into()]), head);
    frame.render_widget(Paragraph::new(details), details_area);
    draw_graph(frame, miner, graph);
    draw_devices(frame, miner, devices);
    draw_servers(frame, miner, servers);

    let lines = &status.log[status.log.len().saturating_sub(log.height.saturating_sub(1).into())..];
    frame.render_widget(Paragraph::new(lines.join("\n")).block(section("Log".into())), log);
    let next = if status.miners.len() > 1 { "   tab next miner" } else { "" };
    let switch = if snapshot.servers.len() > 1 { "   s switch pool" } else { "" };
    let help =
        format!("q quit   p {}{switch}{next}", if is_paused(status) { "resume" } else { "pause" });
    frame.render_widget(Paragraph::new(help).reversed(), keys);
}

fn draw_graph(frame: &mut Frame, miner: &Miner, area: Rect) {
    let recent = &miner.history[miner.history.len().saturating_sub(area.width.into())..];
    let peak = recent.iter().map(|&(_, rate)| rate).fold(0.0, f64::max);
    let bars = recent.iter().map(|(_, rate)| (1000.0 * rate / peak) as u64);
    let title = format!("Rate, up to {}", units::rate(peak, miner.snapshot.unit));
    frame.render_widget(
        Sparkline::default().data(Vec::from_iter(bars)).max(1000).cyan().block(section(title)),
        area,
    );
}

fn draw_devices(frame: &mut Frame, miner: &Miner, area: Rect) {
    let row = |device: &DeviceSnapshot| {
        let colour = match device.state {
            DeviceState::Ready => Color::Green,
            state if state.is_fault() => Color::Red,
            _ => Color::Yellow,
        };
        let reading = |value: Option<f64>| value.map_or("-".into(), |value| format!("{value:.0}"));
        let counts = device.counts;
        let sensors = device.sensors;
        let rest = [
            units::rate(device.rate, miner.snapshot.unit),
            counts.accepted.to_string(),
            counts.hardware_errors.to_string(),
            reading(sensors.temperature),
            reading(sensors.power),
            reading(sensors.fan),
            text::plain(&device.name),
        ];
        Row::new(
            [Cell::from(device.device.clone()), Cell::from(device.state.name()).fg(colour)]
                .into_iter()
                .chain(rest.map(Cell::from)),
        )
    };
    let rate_width = 8 + miner.snapshot.unit.len() as u16;
    let widths = [6, 8, rate_width, 7, 6, 3, 4, 3].map(Length).into_iter().chain([Fill(1)]);
    let header = Row::new(["", "state", "rate", "shares", "errors", "C", "W", "fan", ""]).dim();
    // Those in trouble come first, in case not all fit.
    let mut devices: Vec<_> = miner.snapshot.devices.iter().collect();
    if devices.len() + 2 > area.height.into() {
        devices.sort_by_key(|device| device.state == DeviceState::Ready);
    }
    frame.render_widget(
        Table::new(devices.into_iter().map(row), widths)
            .header(header)
            .block(section("Devices".into())),
        area,
    );
}

fn draw_servers(frame: &mut Frame, miner: &Miner, area: Rect) {
    let rows = miner.snapshot.servers.iter().map(|server| {
        let colour = match server.state {
            ServerState::Active => Color::Green,
            ServerState::Down => Color::Red,
            _ => Color::Reset,
        };
        let usual = format!(
            "difficulty {}, {} accepted",
            units::difficulty(server.difficulty),
            server.counts.accepted
        );
        let detail =
            server.reason.as_deref().or(server.fault.as_deref()).map_or(usual, text::plain);
        Row::new([
            Cell::from(server.state.name()).fg(colour),
            server.server.clone().into(),
            detail.into(),
        ])
    });
    frame.render_widget(
        Table::new(rows, [Length(9), Fill(1), Fill(1)]).block(section("Pools".into())),
        area,
    );
}
