(* Polynomials, forms, their four errors, and views. *)

module K = Nx_array_kernel
module A = K.Affine
module P = A.Polynomial
module Layout = Nx_array.Layout

let i, j = (A.variable "i", A.variable "j")
let k, pad = (A.variable "k", A.variable "pad")
let attempt e = A.of_expr ~uniform:[ k; pad ] ~atoms:[ i; j ] e

let form e =
  match attempt e with
  | Ok form -> form
  | Error _ -> Check.fail "%s has no form" (K.to_string e)

let polynomial e = A.constant (form e)
let shows expected p = Check.string ~expected (K.to_string (P.to_expr p))
let same a b = Check.that "the forms are equal" (A.equal (form a) (form b))

let () =
  Check.test "polynomials" @@ fun () ->
  Check.that "zero"
    (P.is_zero (polynomial K.(k - k)) && not (P.is_zero (polynomial k)));
  Check.that "one"
    (P.is_one (polynomial K.(k + int 1 - k)) && not (P.is_one (P.constant 2)));
  Check.that "a constant's value"
    (P.to_int (polynomial K.(int 6 * int (-7))) = Some (-42));
  Check.that "no value" (P.to_int (polynomial k) = None);
  let product = P.mul (polynomial K.(k + pad)) (polynomial K.(k - pad)) in
  Check.that "multiplied out"
    (P.equal product (polynomial K.((k * k) - (pad * pad))));
  let divide a b = P.div (polynomial a) (polynomial b) in
  shows "3 * pad + 2"
    (Option.get K.(divide ((int 6 * k * pad) + (k * int 4)) (int 2 * k)));
  K.
    [
      (k, pad); (k + int 1, k); (int 3 * k, int 2); (k, int 0);
      (k + pad, k + pad)
    ]
  |> List.iter (fun (a, b) ->
      Check.that "no quotient" (Option.is_none (divide a b)));
  Check.invalid ~saying:[ "overflows" ] (fun () ->
      P.mul (P.constant max_int) (P.constant 4))

let () =
  Check.test "a form's parts" @@ fun () ->
  let f = form K.((i * k) + j + pad + (i * int 2) - int 1) in
  Check.string ~expected:"i j"
    (String.concat " " (List.sort compare (List.map K.to_string (A.atoms f))));
  shows "k + 2" (A.coefficient f i);
  shows "0" (A.coefficient f (K.global_id X));
  shows "pad + -1" (A.constant f);
  Check.that "without" (A.equal (A.without [ i ] f) (form K.(j + pad - int 1)));
  Check.that "uniform"
    (A.is_uniform (A.without [ i; j ] f) && not (A.is_uniform f));
  let terms = [ (j, P.constant 1); (i, polynomial k); (i, P.constant 2) ] in
  Check.that "of_terms" (A.equal f (A.of_terms terms (A.constant f)));
  Check.invalid ~saying:[ "overflows" ] (fun () ->
      A.of_terms (List.init 3 (fun _ -> (i, P.constant max_int)))
        (P.constant 0))

let () =
  Check.test "forms are normal, and decide nothing deeper" @@ fun () ->
  let t = K.global_id X in
  K.(same (j + (k * i)) ((i * k) + j + i - i));
  K.(same (( let* ) (i * k) (fun row -> row + row)) (int 2 * k * i));
  K.(same ((t / k) + (t / k)) (int 2 * (t / k)));
  Check.that "t / k * k + t mod k is not t"
    (not (A.equal (form K.((t / k * k) + (t mod k))) (form t)));
  shows "(k + 15) / 16"
    (A.coefficient (form K.(i * ((k + int 15) / int 16))) i);
  let root x = K.(cast i32 (sqrt (cast f32 x))) in
  Check.that "an intrinsic is as uniform as its arguments"
    (A.is_uniform (form (root k)) && not (A.is_uniform (form (root t))))

let () =
  Check.test "a padded stride stays one factor" @@ fun () ->
  let f = form K.((((i * int 4) + j) * (k + pad))) in
  let quotient = P.div (A.coefficient f i) (A.coefficient f j) in
  Check.that "it divides" (Option.bind quotient P.to_int = Some 4)

let () =
  Check.test "the four errors" @@ fun () ->
  let fails (expected : A.error) e =
    Check.that (K.to_string e) (Result.map ignore (attempt e) = Error expected)
  in
  K.[ i * j; i / int 2; i mod k; i lsl int 1; i land int 3; i * global_id X ]
  |> List.iter (fun e -> fails (Not_affine (K.to_string e)) K.(e + k));
  fails (Unknown_variable "stray") K.(i + A.variable "stray");
  fails (Wide_index "int64(i)") K.(j + cast i32 (cast i64 i));
  fails (Wide_index "1") (K.int64 1L);
  ignore
    K.(
      kernel "k" (input "a" i32 @-> nil) @@ fun a ->
      fails (Data_dependent "a[i]") (j + a.%(i));
      let& counter = named "counter" (int 0) in
      fails (Unknown_variable "counter") !counter;
      Check.that "a mutable may be classed"
        (Result.is_ok (A.of_expr ~atoms:[ !counter ] (!counter * length a)));
      unit);
  Check.invalid ~saying:[ "not a variable" ] (fun () ->
      A.of_expr ~atoms:[ K.int 1 ] i)

let () =
  Check.test "a coefficient that overflows is no form" @@ fun () ->
  let big = K.int 0x4000_0000 in
  Check.that "refused" (Result.is_error (attempt K.(i * big * big * big)))

let () =
  Check.test "a form evaluates as its expression does" @@ fun () ->
  let indices = ref [] in
  Sample.repeat 600 (fun random ->
      indices := Index.random random ~leaves:5 ~depth:3 :: !indices);
  let leaves i j k pad = [ i; j; K.global_id X; k; pad ] in
  let has_form index =
    Result.is_ok (attempt (Index.build (leaves i j k pad) index))
  in
  let indices = List.filter has_form !indices in
  Check.that "most have one" (List.length indices > 300);
  let kernel =
    K.(
      kernel "forms"
        (output "out" i32 @-> value "i" i32 @-> value "j" i32 @-> value "k" i32
       @-> value "pad" i32 @-> nil)
      @@ fun out i j k pad ->
      let store n index =
        let e = Index.build (leaves i j k pad) index in
        let f =
          Result.get_ok (A.of_expr ~uniform:[ k; pad ] ~atoms:[ i; j ] e)
        in
        out.%((int n * int 4) + global_id X) <- A.to_expr f
      in
      seq (List.mapi store indices))
  in
  Sample.repeat 50 @@ fun random ->
  let any () =
    Sample.pick random
      [ 0; 1; -1; 2; 7; -13; 40_000; 0x7FFF_FFFF; -0x8000_0000 ]
  in
  let i = any () and j = any () and k = any () and pad = any () in
  let out = Kit.zeros (4 * List.length indices) in
  K.launch kernel ~grid:[| 4 |] [ Array out; Int i; Int j; Int k; Int pad ];
  let row index =
    Array.init 4 (fun t -> Index.evaluate [ i; j; t; k; pad ] index)
  in
  Check.ints ~expected:(Array.concat (List.map row indices)) (Kit.to_ints out)

let () =
  Check.test "a layout is a form, and back" @@ fun () ->
  Sample.repeat 500 @@ fun random ->
  let shape = Sample.shape random in
  let layout = Sample.layout random shape in
  let axes = List.map (fun n -> (A.variable "axis", n)) (Array.to_list shape) in
  let back = A.to_layout axes (A.of_layout (List.map fst axes) layout) in
  Check.ints ~expected:(Sample.positions layout) (Sample.positions back)

let () =
  Check.test "views" @@ fun () ->
  let a = Nx_array.slice ~axis:0 ~start:2 (Sample.iota Int32 [| 14 |]) in
  let view ?uniform axes e = A.view ?uniform axes (form e) a in
  let holds expected v = Check.ints ~expected (Kit.to_ints v) in
  let windows = view [ (i, 2); (j, 3) ] K.((i * int 2) + j) in
  holds [| 2; 3; 4; 4; 5; 6 |] windows;
  Nx_array.set a [| 2 |] 0l;
  holds [| 2; 3; 0; 0; 5; 6 |] windows;
  holds [| 13; 8; 12; 7 |]
    (view ~uniform:[ (k, 4); (pad, 1) ] [ (j, 2); (i, 2) ]
       K.(int 11 - j - (i * (k + pad))));
  holds [| 3; 3 |] (view [ (i, 2) ] (K.int 1));
  holds [||] (view [ (i, 0) ] i);
  Check.invalid ~saying:[ "outside" ] (fun () -> view [ (i, 13) ] i);
  Check.invalid (fun () -> view [ (i, 2) ] K.(i - int 1));
  Check.invalid (fun () -> view [ (i, -1) ] i);
  Check.invalid (fun () -> view ~uniform:[ (k, max_int) ] [ (i, 9) ] K.(i * k));
  Check.invalid ~saying:[ "j has no extent" ] (fun () ->
      view [ (i, 2) ] K.(i + j));
  Check.invalid ~saying:[ "two axes" ] (fun () -> view [ (i, 2); (i, 2) ] i);
  Check.invalid ~saying:[ "k"; "no value" ] (fun () ->
      view [ (i, 2) ] K.(i * k));
  Check.invalid ~saying:[ "contiguous" ] (fun () ->
      A.view [ (i, 1) ] (form i) windows);
  Check.invalid ~saying:[ "rank" ] (fun () ->
      A.of_layout [ i ] (Layout.contiguous [| 2; 2 |]))

let () = Check.run ()
