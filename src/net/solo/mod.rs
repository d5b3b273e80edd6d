//! Mining for a server that is asked for work, rather than one that pushes it. Each family supplies
//! its [`WorkCalls`] and [`SubmitCalls`].

mod block_folder;
mod block_store;
mod calls;
mod delivery;
mod lag;
mod node;
mod offer;
mod outbox;
mod session;
mod shares;
mod source;
#[cfg(test)]
mod tests;
mod watch;

pub use self::block_folder::BlockFolder;
pub use self::block_store::NoStore;
#[cfg(test)]
pub use self::block_store::{BlockStore, Leftover};
pub use self::calls::{
    Place, SavedBlock, Submission, SubmitCalls, Work, WorkCalls, WorkUpdate, random_extranonce,
};
pub use self::outbox::Outbox;
pub use self::session::Solo;
pub use self::source::{SoloServer, USUAL_ADVICE};
