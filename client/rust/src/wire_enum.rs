//! Enums that mirror the contract's.

/// Defines an enum whose variants have the names of the contract's.
macro_rules! contract_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $name {
            /// Every value.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The value's name in lower case, which is also how it is displayed.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }
        }

        impl $crate::wire_enum::WireEnum for $name {
            fn to_wire(self) -> i32 {
                match self {
                    $(Self::$variant => bloomsmith_proto::$name::$variant.into(),)*
                }
            }
        }

        /// Its number in the contract.
        impl From<$name> for i32 {
            fn from(value: $name) -> Self {
                $crate::wire_enum::WireEnum::to_wire(value)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}
pub(crate) use contract_enum;

pub(crate) trait WireEnum: Copy {
    fn to_wire(self) -> i32;
}

pub(crate) fn to_wire(value: Option<impl WireEnum>) -> i32 {
    value.map_or(0, WireEnum::to_wire)
}

pub(crate) fn from_wire<E: WireEnum>(all: &[E], number: i32) -> Option<E> {
    all.iter().copied().find(|value| value.to_wire() == number)
}
