//! The codes by which findings are told apart and allowed.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use crate::diagnostic::Excerpt;
use crate::schema::ViolationKind;

macro_rules! codes {
    ($($variant:ident = $name:literal: $summary:literal,)+) => {
        /// What a finding is about. The names are stable, since people allow findings by them.
        #[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
        #[non_exhaustive]
        pub enum Code {
            $(#[doc = $summary] $variant,)+
        }

        impl Code {
            /// Every code, in the order of the manual.
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            /// The name that reports show and `# xpkg:allow` takes, such as `unknown-field`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }

            /// What the code means, in one line for help text.
            pub fn summary(self) -> &'static str {
                match self {
                    $(Self::$variant => $summary,)+
                }
            }
        }
    };
}

codes! {
    Malformed = "malformed": "A file is not YAML, or would stop `xpkg build`",
    DuplicateKey = "duplicate-key": "A key appears twice",
    UnknownType = "unknown-type": "Nothing defines an object's type",
    UnknownVersion = "unknown-version": "The type does not serve that version",
    UnknownField = "unknown-field": "The schema has no such field",
    MissingField = "missing-field": "A required field is absent",
    WrongType = "wrong-type": "A value has the wrong type",
    InvalidValue = "invalid-value": "A value is outside an enum, a bound, a pattern or a format",
    BrokenRule = "broken-rule": "A CEL rule, `oneOf` or the like does not hold",
    InvalidDefinition = "invalid-definition": "Crossplane could not make a CRD from an XRD",
    CompositeType = "composite-type": "A Composition is for something other than a composite's referenceable version",
    PatchPath = "patch-path": "A patch names a field or a patch set that does not exist",
    FunctionName = "function-name": "No function will be installed under that name",
    DuplicateObject = "duplicate-object": "Two packages ship one object",
    Constraint = "constraint": "An admitted Crossplane refuses a constraint, or reads it differently",
    UnsupportedFeature = "unsupported-feature": "An admitted Crossplane lacks a feature",
    ImageConfig = "image-config": "An ImageConfig can never apply",
    TrustExpression = "trust-expression": "A trust rule also accepts signers whose address only starts like the intended one",
}

/// Text that is not the name of a [`Code`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("`{}` is not a lint code", Excerpt(.0))]
pub struct UnknownCode(String);

impl FromStr for Code {
    type Err = UnknownCode;

    fn from_str(name: &str) -> Result<Self, UnknownCode> {
        Self::ALL.iter().copied().find(|code| code.name() == name).ok_or_else(|| UnknownCode(name.into()))
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Serialize for Code {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl From<ViolationKind> for Code {
    fn from(kind: ViolationKind) -> Self {
        match kind {
            ViolationKind::Unknown => Self::UnknownField,
            ViolationKind::Missing => Self::MissingField,
            ViolationKind::Type => Self::WrongType,
            ViolationKind::Value => Self::InvalidValue,
            ViolationKind::Rule => Self::BrokenRule,
        }
    }
}
