//! The messages that a miner sends and receives, and their frames.

use std::fmt;
use std::ops::RangeInclusive;

use anyhow::{Result, anyhow};
use common_messages_sv2::*;
use mining_sv2::*;

use super::codec::Frame;

/// The extension's top bit says that the payload starts with a channel's id.
const CHANNEL_BIT: u16 = 1 << 15;
const CHANNEL_TYPES: RangeInclusive<u8> =
    MESSAGE_TYPE_NEW_MINING_JOB..=MESSAGE_TYPE_SET_CUSTOM_MINING_JOB_ERROR;
/// Stands in for the group that pools from before 2026 leave out when they open an extended channel.
const NO_GROUP: u32 = u32::MAX;

macro_rules! messages {
    ($($name:ident $(<$life:lifetime>)? = $message_type:ident,)*) => {
        pub enum Message<'a> {
            $($name($name $(<$life>)?),)*
        }

        impl<'a> Message<'a> {
            fn from_bytes(message_type: u8, payload: &'a mut [u8]) -> Option<Result<Self>> {
                match message_type {
                    $($message_type => Some(binary_sv2::from_bytes(payload).map(Self::$name).map_err(
                        |_| anyhow!(concat!("the pool sent a malformed ", stringify!($name))),
                    )),)*
                    _ => None,
                }
            }

            fn into_bytes(self) -> (u8, Result<Vec<u8>, binary_sv2::Error>) {
                match self {
                    $(Self::$name(fields) => ($message_type, binary_sv2::to_bytes(fields)),)*
                }
            }
        }

        impl fmt::Display for Message<'_> {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                match self {
                    $(Self::$name(fields) => fields.fmt(f),)*
                }
            }
        }
    };
}

messages! {
    SetupConnection<'a> = MESSAGE_TYPE_SETUP_CONNECTION,
    SetupConnectionSuccess = MESSAGE_TYPE_SETUP_CONNECTION_SUCCESS,
    SetupConnectionError<'a> = MESSAGE_TYPE_SETUP_CONNECTION_ERROR,
    ChannelEndpointChanged = MESSAGE_TYPE_CHANNEL_ENDPOINT_CHANGED,
    Reconnect<'a> = MESSAGE_TYPE_RECONNECT,
    OpenStandardMiningChannel<'a> = MESSAGE_TYPE_OPEN_STANDARD_MINING_CHANNEL,
    OpenStandardMiningChannelSuccess<'a> = MESSAGE_TYPE_OPEN_STANDARD_MINING_CHANNEL_SUCCESS,
    OpenMiningChannelError<'a> = MESSAGE_TYPE_OPEN_MINING_CHANNEL_ERROR,
    OpenExtendedMiningChannel<'a> = MESSAGE_TYPE_OPEN_EXTENDED_MINING_CHANNEL,
    OpenExtendedMiningChannelSuccess<'a> = MESSAGE_TYPE_OPEN_EXTENDED_MINING_CHANNEL_SUCCESS,
    NewMiningJob<'a> = MESSAGE_TYPE_NEW_MINING_JOB,
    UpdateChannel<'a> = MESSAGE_TYPE_UPDATE_CHANNEL,
    UpdateChannelError<'a> = MESSAGE_TYPE_UPDATE_CHANNEL_ERROR,
    CloseChannel<'a> = MESSAGE_TYPE_CLOSE_CHANNEL,
    SetExtranoncePrefix<'a> = MESSAGE_TYPE_SET_EXTRANONCE_PREFIX,
    SubmitSharesStandard = MESSAGE_TYPE_SUBMIT_SHARES_STANDARD,
    SubmitSharesExtended<'a> = MESSAGE_TYPE_SUBMIT_SHARES_EXTENDED,
    SubmitSharesSuccess = MESSAGE_TYPE_SUBMIT_SHARES_SUCCESS,
    SubmitSharesError<'a> = MESSAGE_TYPE_SUBMIT_SHARES_ERROR,
    NewExtendedMiningJob<'a> = MESSAGE_TYPE_NEW_EXTENDED_MINING_JOB,
    SetNewPrevHash<'a> = MESSAGE_TYPE_MINING_SET_NEW_PREV_HASH,
    SetTarget<'a> = MESSAGE_TYPE_SET_TARGET,
    SetGroupChannel<'a> = MESSAGE_TYPE_SET_GROUP_CHANNEL,
}

impl<'a> Message<'a> {
    /// None for a message of an extension, or one that a miner has no use for.
    pub fn decode(frame: &'a mut Frame) -> Result<Option<Self>> {
        if frame.extension & !CHANNEL_BIT != 0 {
            return Ok(None);
        }
        if frame.message_type == MESSAGE_TYPE_OPEN_EXTENDED_MINING_CHANNEL_SUCCESS {
            // Bytes after the last field are ignored, so a pool's own group comes first.
            frame.payload.extend(NO_GROUP.to_le_bytes());
        }
        Self::from_bytes(frame.message_type, &mut frame.payload).transpose()
    }

    pub fn encode(self) -> Frame {
        let (message_type, payload) = self.into_bytes();
        Frame {
            extension: if CHANNEL_TYPES.contains(&message_type) { CHANNEL_BIT } else { 0 },
            message_type,
            payload: payload.expect("each field's type bounds its size"),
        }
    }
}

/// For `--protocol-dump`.
pub fn describe(frame: &Frame) -> String {
    match Message::decode(&mut frame.clone()) {
        Ok(Some(message)) => message.to_string(),
        _ => format!(
            "type {:#04x} of extension {:#06x}: {}",
            frame.message_type,
            frame.extension,
            hex::encode(&frame.payload)
        ),
    }
}
