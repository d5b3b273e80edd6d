//! Fuzzing. Each parser's target is in a `fuzz.rs` beside it, and scripts/fuzz.sh runs them under
//! libFuzzer. The tests here run each one briefly, so that none can rot.

pub mod expect;
#[cfg(fuzzing)]
mod libfuzzer;
mod mutate;

use crate::{chains, cli, monitor, net, settings};

/// That of every login here. Seeds have servers repeat it.
pub const PASSWORD: &str = "hunter2";

#[derive(Clone, Copy)]
pub struct Target {
    pub name: &'static str,
    /// Inputs that are accepted.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Panics at a fault. True if the input was accepted, and so got to the checks of what it says.
    pub run: fn(&[u8]) -> bool,
}

fn targets() -> Vec<Target> {
    [
        &chains::tests::fuzz::targets(),
        net::tests::fuzz::TARGETS,
        monitor::api::tests::fuzz::TARGETS,
        cli::tests::fuzz::TARGETS,
        settings::tests::fuzz::TARGETS,
    ]
    .concat()
}

/// Seeds that are text.
pub fn texts<T: Into<Vec<u8>>>(seeds: impl IntoIterator<Item = T>) -> Vec<Vec<u8>> {
    seeds.into_iter().map(Into::into).collect()
}

/// A seed with a line for each message.
pub fn lines<T: ToString>(messages: impl IntoIterator<Item = T>) -> Vec<u8> {
    Vec::from_iter(messages.into_iter().map(|message| message.to_string())).join("\n").into()
}

/// The runtime has no I/O, so a target that opens a socket panics.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    tokio::task::LocalSet::new().block_on(&runtime, future)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accepts(target: Target, input: &[u8]) -> bool {
        std::panic::catch_unwind(|| (target.run)(input))
            .unwrap_or_else(|_| panic!("{} fails on {}", target.name, input.escape_ascii()))
    }

    #[test]
    fn every_target_accepts_its_seeds_and_survives_their_mutations() {
        const MUTATIONS: usize = 300;
        for target in targets() {
            let name = target.name;
            let seeds = (target.seeds)();
            let mut rng = fastrand::Rng::with_seed(1);
            for seed in &seeds {
                assert!(accepts(target, seed), "{name} refuses its seed {}", seed.escape_ascii());
            }
            let mutants = seeds.iter().cycle().take(MUTATIONS).map(|seed| {
                (0..rng.u8(1..4))
                    .fold(seed.clone(), |input, _| mutate::once(input, &seeds, &mut rng))
            });
            let accepted = mutants.filter(|input| accepts(target, input)).count();
            assert!((1..MUTATIONS).contains(&accepted), "{name} accepts {accepted} mutations");
        }
    }

    /// The targets check all that they would show.
    #[test]
    fn a_server_may_repeat_the_password_in_place_of_any_word() {
        let mut accepted = 0;
        for target in chains::tests::fuzz::targets() {
            for seed in (target.seeds)() {
                if seed.escape_ascii().to_string().contains(PASSWORD) {
                    for word in mutate::parts(&seed, u8::is_ascii_alphanumeric) {
                        let parts = [&seed[..word.start], PASSWORD.as_bytes(), &seed[word.end..]];
                        accepted += usize::from(accepts(target, &parts.concat()));
                    }
                }
            }
        }
        assert!(accepted > 500, "{accepted}");
    }
}
