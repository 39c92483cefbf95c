//! Tells whether a word on the stack can be the return address of a given function.

use stackglass_process::Architecture;

/// `code` is the eight bytes before `return_address`. `callee` is where the function starts.
pub(crate) fn may_call(
    architecture: Architecture,
    code: [u8; 8],
    return_address: u64,
    callee: Option<u64>,
) -> bool {
    let last = i32::from_le_bytes([code[4], code[5], code[6], code[7]]);
    let reaches = |distance: i64| {
        callee.is_none_or(|callee| return_address.wrapping_add_signed(distance) == callee)
    };
    match architecture {
        Architecture::X86_64 => {
            let indirect = [2, 3, 4, 6, 7].into_iter().any(|len| is_indirect(&code[8 - len..]));
            indirect || (code[3] == 0xe8 && reaches(last.into()))
        }
        Architecture::Aarch64 => {
            let is_blr = last as u32 & 0xffff_fc1f == 0xd63f_0000;
            let is_bl = last as u32 >> 26 == 0b10_0101;
            is_blr || (is_bl && reaches(i64::from(last << 6 >> 4) - 4))
        }
    }
}

/// Whether these bytes are exactly one x86 `call` through a register or memory.
fn is_indirect(code: &[u8]) -> bool {
    let [0xff, modrm, operands @ ..] = code else { return false };
    let expected = match (modrm >> 6, modrm & 7) {
        (0, 4) if operands.first().is_some_and(|sib| sib & 7 == 5) => 5,
        (0, 4) => 1,
        (0, 5) => 4,
        (1, 4) => 2,
        (1, _) => 1,
        (2, 4) => 5,
        (2, _) => 4,
        _ => 0,
    };
    modrm >> 3 & 7 == 2 && operands.len() == expected
}

#[cfg(test)]
mod tests {
    use super::*;

    fn calls(architecture: Architecture, instruction: &[u8], callee: u64) -> bool {
        let mut code = [0x90; 8];
        code[8 - instruction.len()..].copy_from_slice(instruction);
        may_call(architecture, code, 0x1000, Some(callee))
    }

    #[test]
    fn a_direct_call_must_reach_the_callee() {
        let (x86, arm) = ([0xe8, 0x00, 0xff, 0xff, 0xff], 0x97ff_ffc1_u32.to_le_bytes());
        assert!(calls(Architecture::X86_64, &x86, 0xf00));
        assert!(!calls(Architecture::X86_64, &x86, 0xf10));
        assert!(calls(Architecture::Aarch64, &arm, 0xf00));
        assert!(!calls(Architecture::Aarch64, &arm, 0xf10));
    }

    #[test]
    fn an_indirect_call_may_reach_anything_and_a_jump_nothing() {
        assert!(calls(Architecture::X86_64, &[0xff, 0xd0], 1));
        assert!(calls(Architecture::X86_64, &[0xff, 0x90, 0x48, 0x03, 0, 0], 1));
        assert!(!calls(Architecture::X86_64, &[0xff, 0xe0], 1));
        assert!(calls(Architecture::Aarch64, &0xd63f_0100_u32.to_le_bytes(), 1));
        assert!(!calls(Architecture::Aarch64, &0xd61f_0100_u32.to_le_bytes(), 1));
    }
}
