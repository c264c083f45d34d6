/// An enum whose variants have one public spelling in JSON, on the command line and in tables.
macro_rules! spelled_enum {
    ($(#[$doc:meta])* $name:ident, $what:literal { $($variant:ident = $text:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        #[derive(strum::Display, strum::IntoStaticStr, schemars::JsonSchema)]
        pub enum $name {
            $(#[serde(rename = $text)] #[strum(serialize = $text)] $variant,)+
        }

        impl $name {
            pub fn as_str(self) -> &'static str {
                self.into()
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::InvalidName;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                $(if text.eq_ignore_ascii_case($text) {
                    return Ok(Self::$variant);
                })+
                Err($crate::InvalidName::new(text, $what, concat!("one of", $(" `", $text, "`"),+)))
            }
        }
    };
}
pub(crate) use spelled_enum;
