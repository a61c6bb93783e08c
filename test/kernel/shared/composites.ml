module K = Nx_array_kernel

let point = K.(record "point" (member "x" f32 ** member "y" f32))

let shape, (empty, (circle, segment)) =
  K.(
    variant "shape"
      (case "Empty" no_member
      ++ (case "Circle" (member "radius" f32)
         ++ case "Segment"
              (member "a" point ** member "b" point ** member "open" boolean))))

(* It shares a tag's name with [shape]. *)
let _, (nothing, something) =
  K.(variant "maybe" (case "Empty" no_member ++ case "Some" (member "x" f32)))

let size =
  K.(
    helper "size" (value "s" shape @-> nil) @@ fun s ->
    match_ s
      [
        on segment (fun (a, (b, is_open)) ->
            let ax, _ = fields point a and _, by = fields point b in
            if_ is_open (ax +. by) (ax -. by));
        on empty (fun () -> float (-1.));
        on circle (fun r -> r *. r);
      ])

let bytes n = Nx_array.zeros Uint8 [| n |]
let contents (a : _ Nx_array.t) = Nx_array.Buffer.to_string a.buffer

let through_memory (launch : Kit.launcher) =
  let write =
    K.(
      kernel "write" (output "shapes" shape @-> nil) @@ fun shapes ->
      let* i = global_id X in
      let* x = cast f32 i in
      let ends =
        (make point (x, float 0.), (make point (x, float 8.), i > int 5))
      in
      shapes.%(i) <-
        if_ (i mod int 3 = int 0) (inject empty ())
          (if_ (i mod int 3 = int 1) (inject circle x) (inject segment ends)))
  and read =
    K.(
      kernel "read" (output "out" f32 @-> input "shapes" shape @-> nil)
      @@ fun out shapes ->
      for_ (int 0) (length shapes) (fun i -> out.%(i) <- size shapes.%(i)))
  in
  let shapes = bytes (9 * 24) and out = Nx_array.zeros Float32 [| 9 |] in
  launch write ~grid:[| 9 |] [ Array shapes ];
  let word k = Int32.to_int (String.get_int32_le (contents shapes) (4 * k)) in
  Check.ints ~expected:[| 0; 1; 2; 0; 1 |]
    (Array.map word [| 0; 6; 12; 17; 53 |]);
  launch read ~grid:[| 1 |] [ Array out; Array shapes ];
  Check.floats
    ~expected:[| -1.; 1.; -6.; -1.; 16.; -3.; -1.; 49.; 16. |]
    (Nx_array.to_array out)

let scrutinee_once (launch : Kit.launcher) =
  let kernel =
    K.(
      kernel "once" (output "out" f32 @-> nil) @@ fun out ->
      let& runs = float 0. in
      let counted =
        let* _ = runs := !runs +. float 1. in
        inject something (float 7.)
      in
      let* _ =
        match_ counted
          [
            on nothing (fun () -> return);
            on something (fun x -> out.%(int 0) <- x +. x);
          ]
      in
      seq [ out.%(int 1) <- !runs; out.%(int 2) <- size (inject empty ()) ])
  in
  let out = Nx_array.zeros Float32 [| 3 |] in
  launch kernel ~grid:[| 1 |] [ Array out ];
  Check.floats ~expected:[| 14.; 1.; -1. |] (Nx_array.to_array out)

let fields_in_place (launch : Kit.launcher) =
  let body =
    K.(
      record "body"
        (member "alive" boolean ** member "id" i64 ** member "mass" f16
       ** member "at" point))
  in
  let position place = K.field body (fun (_, (_, (_, at))) -> at) place in
  let kernel =
    K.(
      kernel "fields" (output "bodies" body @-> nil) @@ fun bodies ->
      let origin = make point (float 1., float 2.) in
      let& b = make body (bool false, (int64 (-2L), (half 1., origin))) in
      seq
        [
          field point snd (position b) := float 3.;
          bodies.%(int 1) <- !b;
          field body fst (at bodies (int 1)) := bool true;
          field point fst (position (at bodies (int 1))) := float 4.;
        ])
  in
  let bodies = bytes 64 in
  launch kernel ~grid:[| 1 |] [ Array bodies ];
  let data = contents bodies in
  let float_at k = Int32.float_of_bits (String.get_int32_le data k) in
  Check.string ~expected:(String.make 32 '\000') (String.sub data 0 32);
  Check.that "the members are where C puts them"
    (String.get_int32_le data 32 = 1l
    && String.get_int64_le data 40 = -2L
    && String.get_uint16_le data 48 = 0x3C00);
  Check.floats ~expected:[| 4.; 3. |] [| float_at 52; float_at 56 |]

let namesakes (launch : Kit.launcher) =
  let inner = K.(record "t" (member "t" i32)) in
  let t = K.member "t" inner in
  let outer = K.(record "t" (t ** t ** t ** t)) in
  let kernel =
    K.(
      kernel "t" (output "t" outer @-> nil) @@ fun out ->
      let box n = make inner (int n) in
      out.%(int 0) <- make outer (box 1, (box 2, (box 3, box 4))))
  in
  let out = Nx_array.zeros Int32 [| 4 |] in
  launch kernel ~grid:[| 1 |] [ Array (Nx_array.bitcast Uint8 out) ];
  Check.ints ~expected:[| 1; 2; 3; 4 |] (Kit.to_ints out)

let complex (launch : Kit.launcher) =
  let kernel =
    K.(
      kernel "square" (output "z" complex64 @-> nil) @@ fun z ->
      let* old = z.%(global_id X) in
      let re, im = fields complex64 old in
      z.%(global_id X) <-
        make complex64 ((re *. re) -. (im *. im), float 2. *. re *. im))
  in
  let values = Complex.[| i; { re = 3.; im = -2. } |] in
  let z = Nx_array.of_array Complex64 [| 2 |] values in
  launch kernel ~grid:[| 2 |] [ Array z ];
  Check.that "each is squared"
    (Nx_array.to_array z = Array.map (fun z -> Complex.mul z z) values)

let register launch =
  List.iter
    (fun (name, test) -> Check.test name (fun () -> test launch))
    [
      ("variants of records, through memory", through_memory);
      ("a scrutinee is evaluated once", scrutinee_once);
      ("fields are assigned in place", fields_in_place);
      ("members may be named as their types are", namesakes);
      ("complex arrays hold records", complex);
    ]
