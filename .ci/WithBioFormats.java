import java.io.*;
import java.nio.*;
import java.util.*;
import loci.common.DebugTools;
import loci.formats.*;
import loci.formats.meta.IMetadata;
import ome.units.UNITS;
import ome.units.quantity.*;

/** For check_readers.py: what Bio-Formats sees in each file, in the form of WithImageJ.java. */
class WithBioFormats {
    public static void main(String[] files) throws IOException {
        DebugTools.setRootLevel("ERROR");
        for (String file : files) {
            try (var facts = new PrintWriter(file + ".facts", "UTF-8");
                 var values = new DataOutputStream(new FileOutputStream(file + ".values"))) {
                try (var reader = new ChannelSeparator(new ImageReader())) {
                    IMetadata metadata = MetadataTools.createOMEXMLMetadata();
                    reader.setMetadataStore(metadata);
                    reader.setId(file);
                    describe(reader, metadata, facts);
                    copy(reader, values);
                } catch (Exception error) {
                    facts.println("error\t" + error);
                }
            }
        }
    }

    static void describe(IFormatReader reader, IMetadata metadata, PrintWriter facts) {
        facts.printf(Locale.ROOT, "shape\t%d\t%d\t%d\t%d\t%d%n",
                reader.getSizeT(), reader.getSizeZ(), reader.getSizeC(), reader.getSizeY(), reader.getSizeX());
        Length[] sizes = {
            metadata.getPixelsPhysicalSizeX(0), metadata.getPixelsPhysicalSizeY(0), metadata.getPixelsPhysicalSizeZ(0)
        };
        for (int axis = 0; axis < sizes.length; axis++) {
            if (sizes[axis] != null) {
                facts.println("xyz".charAt(axis) + "\t" + sizes[axis].value(UNITS.MICROMETER) + "\tum");
            }
        }
        Time interval = metadata.getPixelsTimeIncrement(0);
        if (interval != null) {
            facts.println("t\t" + interval.value(UNITS.SECOND) + "\ts");
        }
        facts.print("names");
        for (int c = 0; c < metadata.getChannelCount(0); c++) {
            facts.print("\t" + metadata.getChannelName(0, c));
        }
        facts.println();
    }

    static void copy(IFormatReader reader, DataOutputStream values) throws Exception {
        ByteOrder order = reader.isLittleEndian() ? ByteOrder.LITTLE_ENDIAN : ByteOrder.BIG_ENDIAN;
        for (int t = 0; t < reader.getSizeT(); t++) {
            for (int z = 0; z < reader.getSizeZ(); z++) {
                for (int c = 0; c < reader.getSizeC(); c++) {
                    ByteBuffer plane = ByteBuffer.wrap(reader.openBytes(reader.getIndex(z, c, t))).order(order);
                    while (plane.hasRemaining()) {
                        values.writeDouble(next(plane, reader.getPixelType()));
                    }
                }
            }
        }
    }

    static double next(ByteBuffer plane, int type) {
        return switch (type) {
            case FormatTools.INT8 -> plane.get();
            case FormatTools.UINT8 -> Byte.toUnsignedInt(plane.get());
            case FormatTools.INT16 -> plane.getShort();
            case FormatTools.UINT16 -> Short.toUnsignedInt(plane.getShort());
            case FormatTools.INT32 -> plane.getInt();
            case FormatTools.UINT32 -> Integer.toUnsignedLong(plane.getInt());
            case FormatTools.FLOAT -> plane.getFloat();
            default -> plane.getDouble();
        };
    }
}
