open Typed

let reduce reduction term = expr (Node.reduce reduction (node term))
let sum term = reduce Sum term
let prod term = reduce Prod term
let min term = reduce Min term
let max term = reduce Max term
let mean term = reduce Mean term
let argmin term = reduce Argmin term
let argmax term = reduce Argmax term
