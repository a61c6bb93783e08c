(* A Fourier transform by the rustfft crate, checked against its definition. *)

module Nx = Nx_array

external fft : (Complex.t, Bigarray.complex32_elt) Nx.t -> int -> Nx.answer
  = "fft_in_place"

let fft ~axis x =
  let y = Nx.copy x in
  Nx.check "fft" (fft y axis) [ Any y ];
  y

let by_definition ~axis x =
  let n = (Nx.shape x).(axis) in
  Nx.init Complex64 (Nx.shape x) @@ fun index ->
  let term t =
    let at = Array.mapi (fun k i -> if k = axis then t else i) index in
    let angle = -2. *. Float.pi *. float (t * index.(axis)) /. float n in
    Complex.mul (Nx.get x at) (Complex.polar 1. angle)
  in
  Seq.fold_left Complex.add Complex.zero (Seq.init n term)

let () =
  let random _ = Complex.polar (Random.float 1.) (Random.float 7.) in
  let x = Nx.init Complex64 [| 12; 7; 64 |] random in
  for axis = 0 to 2 do
    let is_near a b = Complex.norm (Complex.sub a b) < 1e-4 in
    let expected = Nx.to_array (by_definition ~axis x) in
    assert (Array.for_all2 is_near expected (Nx.to_array (fft ~axis x)))
  done;
  print_endline "Every axis gives the right transform."
