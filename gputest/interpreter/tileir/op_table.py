"""How each operation is laid out in the bytecode, after its number.

A layout is a list of fields:

    type, types       a result's type; a counted list of them
    flags:a,b         bits, of which `a` is the lowest
    NAME:KIND         an attribute, of a kind that `decoder` has a method for
    value, values     an operand; a counted list of them
    regions           nested code

`?` marks a field that is there only if the flag of its name is set, and `@N` one that versions
before 13.N lack. An operand's name may stand before its `?`.
"""

_UNARY = "type value"
_BINARY = "type value value"
_FLUSHING = "type flags:flush value"
_ROUNDED = "type flags:flush rounding:byte value value"
_WRAPPING = "type overflow:byte value value"
_SIGNED = "type signed:byte value value"
_EXTREME = "type flags:propagate_nan,flush value value"
_EXIT = "types values"
_ORDERED = "order:byte scope:byte? hints:dictionary?"
_ATOMIC = "type type flags:mask,token order:byte scope:byte"
_VIEW_ACCESS = f"types flags:scope,hints,token {_ORDERED} inbounds:bools@4"
_GRID_SIGNAL = "type flags:token token?"

LAYOUTS = {
    0: ("absf", _UNARY),
    1: ("absi", _UNARY),
    2: ("addf", _ROUNDED),
    3: ("addi", _WRAPPING),
    4: ("andi", _BINARY),
    5: ("assert", "message:text value"),
    6: ("assume", "type predicate:attribute value"),
    7: ("atomic_cas", f"{_ATOMIC} value value value mask? token?"),
    8: ("atomic_rmw", f"{_ATOMIC} mode:byte value value mask? token?"),
    9: ("bitcast", _UNARY),
    10: ("break", _EXIT),
    11: ("broadcast", _UNARY),
    12: ("cat", "type axis:number value value"),
    13: ("ceil", _UNARY),
    14: ("cmpf", "type predicate:byte ordered:byte value value"),
    15: ("cmpi", "type predicate:byte signed:byte value value"),
    16: ("constant", "type content:constant"),
    17: ("continue", _EXIT),
    18: ("cos", _UNARY),
    19: ("cosh", _UNARY),
    20: ("divf", _ROUNDED),
    21: ("divi", "type signed:byte rounding:byte value value"),
    23: ("exp", "type rounding:byte@3 value"),
    24: ("exp2", _FLUSHING),
    37: ("exti", "type signed:byte value"),
    38: ("extract", "types values"),
    39: ("floor", _UNARY),
    40: ("fma", f"{_ROUNDED} value"),
    41: ("for", "types flags:unsigned@2 values regions"),
    42: ("ftof", "type rounding:byte value"),
    43: ("ftoi", "type flags:saturating@4 signed:byte rounding:byte value"),
    44: ("get_global", "type name:text"),
    45: ("get_index_space_shape", "types value"),
    46: ("get_num_tile_blocks", "type type type"),
    47: ("get_tensor_shape", "types value"),
    48: ("get_tile_block_id", "type type type"),
    50: ("if", "types value regions"),
    51: ("int_to_ptr", _UNARY),
    58: ("iota", "type"),
    59: ("itof", "type signed:byte rounding:byte value"),
    60: ("token", "types values"),
    61: (
        "load_ptr",
        f"type type flags:scope,hints,mask,padding,token {_ORDERED} value mask? padding? token?",
    ),
    62: ("load_view", f"{_VIEW_ACCESS} value values token?"),
    63: ("log", _UNARY),
    64: ("log2", _UNARY),
    65: ("loop", "types values regions"),
    66: ("make_view", _UNARY),
    67: ("make_tensor_view", "types value values values"),
    68: ("token", "type"),
    69: ("maxf", _EXTREME),
    70: ("maxi", _SIGNED),
    71: ("minf", _EXTREME),
    72: ("mini", _SIGNED),
    73: ("mmaf", "type flags:fast@3 value value value"),
    74: ("mmai", "type left_signed:byte right_signed:byte value value value"),
    76: ("mulf", _ROUNDED),
    77: ("mulhii", _BINARY),
    78: ("muli", _WRAPPING),
    79: ("negf", _UNARY),
    80: ("negi", "type overflow:byte@2 value"),
    81: ("offset", _BINARY),
    82: ("ori", _BINARY),
    83: ("permute", "type axes:integers value"),
    84: ("pow", _BINARY),
    85: ("print", "types flags:token@2 format:text values token?"),
    86: ("ptr_to_int", _UNARY),
    87: ("ptr_to_ptr", _UNARY),
    88: ("reduce", "types axis:number identities:attributes values regions"),
    89: ("remf", _BINARY),
    90: ("remi", _SIGNED),
    91: ("reshape", _UNARY),
    92: ("return", _EXIT),
    93: ("rsqrt", _FLUSHING),
    94: ("scan", "types axis:number reverse:byte identities:attributes values regions"),
    95: ("select", "type value value value"),
    96: ("shli", _WRAPPING),
    97: ("shri", _SIGNED),
    98: ("sin", _UNARY),
    99: ("sinh", _UNARY),
    100: ("sqrt", "type flags:flush rounding:byte value"),
    101: ("store_ptr", f"type flags:scope,hints,mask,token {_ORDERED} value value mask? token?"),
    102: ("store_view", f"{_VIEW_ACCESS} value value values token?"),
    103: ("subf", _ROUNDED),
    104: ("subi", _WRAPPING),
    105: ("tan", _UNARY),
    106: ("tanh", "type rounding:byte@2 value"),
    107: ("trunci", "type overflow:byte value"),
    108: ("xori", _BINARY),
    109: ("yield", _EXIT),
    110: ("atan2", _BINARY),
    111: ("repack", _UNARY),
    112: ("repack", _UNARY),
    114: ("mmaf_scaled", "type value value value value value"),
    115: ("make_view", _UNARY),
    116: ("make_view", _UNARY),
    117: (
        "atomic_red_view",
        "types flags:token order:byte scope:byte mode:byte inbounds:bools@5 "
        "value values value token?",
    ),
    118: ("insert", "types values"),
    119: ("token", _GRID_SIGNAL),
    120: ("token", _GRID_SIGNAL),
    121: ("powi", _BINARY),
    122: ("token", _UNARY),
}

#: Why it cannot run those that are known and have no layout here.
REASONS = {
    **dict.fromkeys((123, 124, 125), "it uses the memory of several GPUs"),
    16386: "it calls a function that is not Tile IR",
}
