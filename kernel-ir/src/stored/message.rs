//! The texts of faults and prints.

use super::{Invalid, Result, Type, require};
use crate::{
    Format, Location,
    output::{self, Channel},
    report,
};
use serde::{Deserialize, Serialize};

/// A [`report::Message`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Message {
    file: String,
    line: u32,
    column: u32,
    pieces: Vec<Piece>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Piece {
    Text(String),
    /// With what follows the colon in a format string.
    Value(Type, String),
    Choice(Type),
    Or,
    End,
}

/// An [`output::Print`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Print {
    is_to_stderr: bool,
    message: Message,
}

impl Message {
    /// Converts to the format.
    pub fn of(report::Message { location, pieces }: &report::Message) -> Result<Self> {
        let piece = |piece: &report::Piece| {
            Ok(match piece {
                report::Piece::Text(text) => Piece::Text(text.clone()),
                report::Piece::Value(scalar, format) => Piece::Value(Type::of(*scalar)?, format.specification()),
                report::Piece::Choice(scalar) => Piece::Choice(Type::of(*scalar)?),
                report::Piece::Or => Piece::Or,
                report::Piece::End => Piece::End,
            })
        };
        let (file, pieces) = (location.file.to_string(), pieces.iter().map(piece).collect::<Result<_>>()?);
        Ok(Self { file, line: location.line, column: location.column, pieces })
    }

    /// Converts from it.
    pub fn read(&self) -> Result<report::Message> {
        let piece = |piece: &Piece| {
            Ok(match piece {
                Piece::Text(text) => report::Piece::Text(text.clone()),
                Piece::Value(ty, format) => {
                    report::Piece::Value(ty.read()?, Format::parse(format).ok_or(Invalid("a format specification"))?)
                }
                Piece::Choice(ty) => report::Piece::Choice(ty.read()?),
                Piece::Or => report::Piece::Or,
                Piece::End => report::Piece::End,
            })
        };
        let location = Location { file: self.file.as_str().into(), line: self.line, column: self.column };
        let message = report::Message { location, pieces: self.pieces.iter().map(piece).collect::<Result<_>>()? };
        require(message.words() <= report::MAX_VALUE_WORDS, "a message").map(|()| message)
    }
}

impl Print {
    /// Converts to the format.
    pub fn of(print: &output::Print) -> Result<Self> {
        Ok(Self { is_to_stderr: print.channel == Channel::Stderr, message: Message::of(&print.message)? })
    }

    /// Converts from it.
    pub fn read(&self) -> Result<output::Print> {
        let channel = if self.is_to_stderr { Channel::Stderr } else { Channel::Stdout };
        Ok(output::Print { channel, message: self.message.read()? })
    }
}
