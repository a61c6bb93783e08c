(* Rust and the emitted source agree on the size of every type. *)

module K = Nx_array_kernel
module Node = Nx_array_kernel__Node

(* The typed interface offers only some dtypes as members, but nothing keeps a
   program from going round it. *)
let scalar (Nx_array.Dtype.Any dtype) : K.i32 K.ty = Plain (Node.scalar dtype)

(* Copies an array of [ty] that takes so many bytes. *)
let copies ty bytes =
  let kernel =
    K.(
      kernel "copy" (output "out" ty @-> input "a" ty @-> nil) @@ fun out a ->
      for_ (int 0) (length a) (fun i -> out.%(i) <- a.%(i)))
  in
  let a = Nx_array.zeros Uint8 [| bytes |] in
  let whole = Nx_array.full Uint8 [| 2 * bytes |] 255 in
  let out = Nx_array.slice ~axis:0 ~stop:bytes whole in
  K.launch kernel ~grid:[| 1 |] [ Array out; Array a ];
  Nx_array.to_array (Nx_array.slice ~axis:0 ~start:bytes whole)
  |> Array.for_all (( = ) 255)
  |> Check.that "nothing after the array was written"

let () =
  Check.test "a record of one bit" @@ fun () ->
  copies K.(record "flag" (member "is" (scalar (Any Bit)))) (1 lsl 24)

let () =
  Check.test "a record and a variant with a member of each dtype" @@ fun () ->
  let byte = scalar (Any Uint8) in
  Nx_array.Dtype.all
  |> List.iter @@ fun dtype ->
     let inner = K.(record "r" (member "a" byte ** member "b" (scalar dtype))) in
     let outer, _ =
       K.(variant "v" (case "none" no_member ++ case "some" (member "r" inner)))
     in
     (* A multiple of every size that these have. *)
     copies outer (32 * 9 * 5 * 7)

let () =
  Check.test "a compiler that lays records out otherwise is refused" @@ fun () ->
  System.passes_in_child @@ fun () ->
  Unix.putenv "CC" "cc -fpack-struct";
  Check.sys_error ~saying:[ "layout that nx_array expects" ] (fun () ->
      copies K.(record "pair" (member "a" f16 ** member "b" f64)) 160)

let () =
  ignore Kit.scratch;
  Check.run ()
