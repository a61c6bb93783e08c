external message : Errors.answer -> Strided.any array -> string
  = "nx_ml_refusal_message"

external admit :
  Scope.t -> Strided.any list -> Strided.any list -> Errors.answer
  = "nx_ml_door"

let max_operands = 18

let refused name answer operands =
  let message = name ^ ": " ^ message answer (Array.of_list operands) in
  raise (Errors.Refused { name; answer; message })

let check name (answer : Errors.answer) operands =
  if answer <> Done then refused name answer operands

let door ~written ~read f =
  Scope.run (fun scope ->
      let answer = admit scope written read in
      if answer = Done then f ();
      answer)
